"""Several labels at once, such as genres. The known ones share a weight of 1."""

import re
from collections import Counter
from collections.abc import Iterable

import msgspec
import numpy as np
from msgspec.structs import replace

from reelrank.features.kinds.base import Cells, Column, Field, Kind, Vocabulary, Weighted, WeightedColumn
from reelrank.features.kinds.categorical import FREE_TEXT, Categorical, category, unlearnable

LIST_SEPARATOR = "|"
# In a cell, this precedes each element of a Parquet or JSON list, which may itself hold a "|".
ELEMENT_MARK = "\x02"
LIST_ENDINGS = ("genres", "tags", "categories", "keywords", "actors", "cast", "topics", "ingredients")
# These are lists once a cell has a separator.
SEPARATED_ENDINGS = ("genre", "tag", "ids", "sizes", "colors", "colours", "labels", "languages", "countries")
PEOPLE = frozenset(["author", "artist", "director", "writer", "star", "creator"])
# A comma is part of these.
NAME_ENDINGS = ("name", "title", "address", "location", "city", "place", "author", "company", "publisher")
MAX_LIST_WIDTH = 16
# As Python, NumPy, JSON, PostgreSQL and R print a list.
BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|c?\((['\"].*)\)", re.DOTALL)
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
ELEMENT = re.compile(rf"{QUOTED}|[^,\s][^,]*")
NAME_OF_AN_OBJECT = re.compile(rf"""['"]name['"]:\s*({QUOTED})""")


def _unquoted(element: str) -> str:
    if len(element) < 2 or not element[0] == element[-1] in "'\"":
        return element
    try:
        return msgspec.json.decode(element, type=str)
    except msgspec.DecodeError:
        return re.sub(r"\\(.)", r"\1", element[1:-1])


def split(text: str, separator: str) -> list[str]:
    """The values that a text holds."""
    if text[0] == ELEMENT_MARK:
        return text[1:].split(ELEMENT_MARK)
    if separator and (printed := BRACKETED.fullmatch(text.strip())):
        inner = printed[printed.lastindex or 0]
        return list(map(_unquoted, NAME_OF_AN_OBJECT.findall(inner) or ELEMENT.findall(inner)))
    return text.split(separator if separator and LIST_SEPARATOR not in text else LIST_SEPARATOR)


def _mostly_bracketed(cells: Cells) -> bool:
    texts = cells.texts[:1000]
    # A JSON object is no list.
    return 2 * sum(
        bool(BRACKETED.fullmatch(text)) and not re.match(r"\{\s*\S+:", text) for text in texts
    ) > len(texts)


def _change_places(texts: Iterable[str], separator: str) -> bool:
    """A list's labels come first in some cells and later in others. A surname or a country stays put."""
    rows = [[part.strip() for part in text.split(separator)] for text in set(texts)]
    first = {parts[0] for parts in rows}
    later = {part for parts in rows for part in parts[1:]}
    counts = Counter(part for parts in rows for part in parts)
    recurring = {part for part, count in counts.items() if count > 1 and not part.lstrip("-").isdecimal()}
    return len(recurring & first & later) >= max(1, 0.4 * len(recurring))


def _are_whole_names(texts: Iterable[str], separator: str) -> bool:
    """`Stephen King, Peter Straub` are two people, and `King, Stephen` is one."""
    rows = [text.split(separator) for text in set(texts) if separator in text]
    return sum(all(" " in part.strip() for part in parts) for parts in rows) > 0.7 * len(rows)


class List(Kind[list[str]]):
    value_type = list[str]

    def recognise(self, cells: Cells) -> str | None:
        if cells.holds(ELEMENT_MARK) or _mostly_bracketed(cells):
            return "its values are lists"
        separator = self.separator(cells)
        ending = cells.words[-1]
        if ending in LIST_ENDINGS or (separator and ending in SEPARATED_ENDINGS):
            reason = "its name"
        elif cells.holds(r"\|"):
            reason = "its values hold a |"
        elif separator and ending.removesuffix("s") in PEOPLE and _are_whole_names(cells.texts, separator):
            reason = "its cells name several people"
        elif separator and ending not in NAME_ENDINGS and _change_places(cells.texts, separator):
            reason = f"the same labels recur on either side of a {separator!r}"
        else:
            return None
        parts = self._parts(cells)
        is_prose = sum(part.strip().count(" ") for part in parts) >= 3 * len(parts)
        return None if is_prose and unlearnable(cells.texts) == FREE_TEXT else reason

    def _parts(self, cells: Cells) -> list[str]:
        separator = self.separator(cells)
        return [part.strip() for text in cells.texts for part in split(text, separator) if part]

    def objection(self, cells: Cells) -> str | None:
        return unlearnable(self._parts(cells))

    def separator(self, cells: Cells) -> str:
        if _mostly_bracketed(cells):
            return ","
        if cells.holds(f"[|{ELEMENT_MARK}]"):
            return ""
        shown = {mark: sum(mark in text for text in cells.texts) for mark in ";,"}
        # Where both are usual, the comma is inside a name: `Hanks, Tom; Allen, Tim`.
        if any(shown.values()):
            return ";" if 4 * shown[";"] > shown[","] else ","
        # A slash is as often inside a label: `Hip-Hop/Rap`.
        may_separate = cells.holds("/" if cells.words[-1] in (*LIST_ENDINGS, "genre") else " / ")
        return "/" if may_separate and _change_places(cells.texts, "/") else ""

    def parse(self, raw: object) -> list[str] | None:
        parts = raw if isinstance(raw, list) else category(raw).split(LIST_SEPARATOR)
        return sorted({category(part) for part in parts} - {""}) or None

    def labels(self, value: list[str]) -> list[str]:
        return value

    def fit(self, field: Field, column: Column, trained: int) -> tuple[Field, list[str]]:
        width = np.asarray(column.value_lengths().fill_null(1)).max(initial=1)
        parts = column[:trained].flatten()
        return Categorical().fit(replace(field, width=min(int(width), MAX_LIST_WIDTH)), parts, len(parts))

    def encode(self, field: Field, value: list[str], vocabulary: Vocabulary) -> Weighted:
        found = [vocabulary.get(field.token(label)) for label in value]
        rows = [row for row in found if row is not None][: field.width] or [field.first_row]
        return rows, [1 / len(rows)] * len(rows), None not in found

    def encode_column(self, field: Field, column: Column, vocabulary: Vocabulary) -> WeightedColumn:
        found = Categorical().encode_column(replace(field, width=1), column.flatten(), vocabulary)[0][:, 0]
        known = found != field.first_row
        owners = np.asarray(column.value_parent_indices())[known]
        places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        fits = places < field.width
        owners, places = owners[fits], places[fits]
        rows, weights = field.unknown(len(column))
        rows[owners, places] = found[known][fits]
        weights[owners, places] = 1 / np.bincount(owners)[owners]
        return rows, weights
