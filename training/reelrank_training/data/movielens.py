"""The three layouts in which GroupLens publishes MovieLens."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank.features.kinds.list import LIST_SEPARATOR
from reelrank_training.data.delimited import read_headerless
from reelrank_training.data.files import File, plain_name
from reelrank_training.data.sources import find_name
from reelrank_training.data.table import TextTable, trimmed

GENRES_100K = [
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary"),
    *("Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller"),
    *("War", "Western"),
]
RATING_COLUMNS = ["user_id", "item_id", "rating", "timestamp"]
# File name -> separator and columns. The ready-made splits are in the form of the ratings.
HEADERLESS = {
    r"u\.data|u[1-5ab]\.(base|test)": ("\t", RATING_COLUMNS),
    r"u\.item": ("|", ["item_id", "title", "released", "on_video", "url", *GENRES_100K]),
    r"u\.user": ("|", ["user_id", "age", "gender", "occupation", "zip"]),
    r"ratings\.dat|r[1-5ab]\.(train|test)": ("::", RATING_COLUMNS),
    r"movies\.dat": ("::", ["item_id", "title", "genres"]),
    r"users\.dat": ("::", ["user_id", "gender", "age", "occupation", "zip"]),
}
LAYOUTS = [
    ("u.data", "u.item", "u.user"),
    ("ratings.dat", "movies.dat", "users.dat"),
    ("ratings.csv", "movies.csv", "users.csv"),
]
KINDS = {
    "year": "numeric",
    "genres": "list",
    "age": "numeric",
    "gender": "categorical",
    "occupation": "categorical",
    "zip": "categorical",
}
YEAR_IN_TITLE = r".*\((?P<year>(?:18|19|20)\d\d)(?:[-\x{2013}]\d*)?\)"


class Files(NamedTuple):
    log: File
    items: File | None = None
    users: File | None = None


def find_layout(files: Sequence[File]) -> Files | None:
    found = [
        (file, side_names)
        for log_name, *side_names in LAYOUTS
        for file in files
        if plain_name(file).name == log_name
    ]
    if not found:
        return None
    log, side_names = found[0]
    if len(found) > 1:
        raise DataError(f"found more than one data set, {log} and {found[1][0]}; pass the path of one")
    beside = {plain_name(file).name: file for file in files if str(file.parent) == str(log.parent)}
    return Files(log, *map(beside.get, side_names))


def as_movies(table: TextTable) -> TextTable:
    """Take the year out of the title, and treat the placeholder for no genre as missing."""
    title, genres = find_name(["title"], table.names), find_name(["genres"], table.names)
    if title and not find_name(["year"], table.names):
        years = pc.struct_field(pc.extract_regex(table.column(title).cells, YEAR_IN_TITLE), "year")
        table = table.with_column("year", years)
    if genres:
        cells = trimmed(pc.replace_substring(table.cells[genres], "(no genres listed)", ""))
        table = replace(table, cells=table.cells.drop_columns(genres)).with_column(genres, cells)
    return table


def _join_genre_flags(table: TextTable) -> TextTable:
    named = [
        pc.if_else(pc.equal(table.cells[genre], "1"), genre + LIST_SEPARATOR, pa.scalar(None, pa.string()))
        for genre in GENRES_100K
    ]
    genres = trimmed(pc.binary_join_element_wise(*named, "", null_handling="replace"))
    return replace(table, cells=table.cells.select(["item_id", "title"])).with_column("genres", genres)


def read_native(file: File, notes: list[str]) -> TextTable | None:
    """Read one of MovieLens's headerless files; None if the name is not one of theirs."""
    for pattern, (separator, names) in HEADERLESS.items():
        if re.fullmatch(pattern, plain_name(file).name):
            table = replace(read_headerless(file, separator, names, notes), kinds=KINDS)
            if GENRES_100K[0] in names:
                table = _join_genre_flags(table)
            return as_movies(table)
    return None
