"""The three layouts in which GroupLens publishes MovieLens."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank.features.kinds.list import LIST_SEPARATOR
from reelrank_training.data.delimited import read_delimited
from reelrank_training.data.files import File
from reelrank_training.data.grid import Header
from reelrank_training.data.sources import find_name, setting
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
HEAD_BYTES = 20_000
YEAR_IN_TITLE = r".*\((?P<year>(?:18|19|20)\d\d)(?:[-\x{2013}]\d*)?\)"


def find_layout(files: Sequence[File]) -> list[list[File]] | None:
    """The files of the log, the items and the users."""
    found = [(file, names) for names in LAYOUTS for file in files if file.name.name == names[0]]
    # In a partitioned folder, files of one name are parts of one table.
    if not found or "=" in str(found[0][0].relative):
        return None
    log, names = found[0]
    if len(found) > 1:
        raise DataError(
            f"found more than one data set, {log} and {found[1][0]}; pass the path of one, or a glob for all"
        )
    beside = [file for file in files if file.relative.parent == log.relative.parent]
    return [[file for file in beside if file.name.name == name] for name in names]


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


def read_native(file: File, content: bytes, trusted: bool, notes: list[str]) -> TextTable | None:
    """Read one of MovieLens's headerless files; None if the name is not one of theirs.

    Others borrow these names for other columns. Unless `trusted`, another width leaves only the id.
    """
    layout = next(
        (form for pattern, form in HEADERLESS.items() if re.fullmatch(pattern, file.name.name)), None
    )
    if layout is None:
        return None
    separator, names = layout
    lines = content[:HEAD_BYTES].replace(b"\0", b"").split(b"\n")
    widths = Counter(
        line.rstrip().removesuffix(b"::").count(separator.encode()) + 1 for line in lines if line.strip()
    )
    width = max(widths, key=widths.__getitem__, default=1)
    if not trusted and width not in (1, len(names)):
        table = "log" if names is RATING_COLUMNS else names[0].replace("_id", "s")
        named = [names[0], *(f"column {number}" for number in range(2, width + 1))]
        problem = f"{file}: has {width} columns where MovieLens has {len(names)}, so their meaning is unknown"
        remedy = f"name them in the config:{setting('data.headers', table, named)}"
        if table == "log":
            raise DataError(f"{problem}; {remedy}")
        notes.append(f"warning: {problem}. Only the id was read; to use the others, {remedy}")
        ids = read_delimited(file, content, Header(separator, named, 0), notes)
        return replace(ids, cells=ids.cells.select([0]))
    native = replace(read_delimited(file, content, Header(separator, names, 0), notes), kinds=KINDS)
    return as_movies(_join_genre_flags(native) if GENRES_100K[0] in names else native)
