"""A file's cells, each of which can still be traced to its row."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from reelrank.errors import DataError
from reelrank.features.kinds.list import ELEMENT_MARK
from reelrank_training.data.sources import DataConfig, setting

SHOWN_LENGTH = 40
WARNED_SHARE = 0.01
SAMPLE_ROWS = 200_000
MISSING_WORDS = pa.array(["na", "n/a", "#n/a", "nan", "null", "none", "unknown", "\\n", "-", "?"])
LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """A terminal would obey a cell's control characters. They are spelt as TOML spells them."""
    return re.sub(r"[\0-\t\v-\x1f\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text)


def commonest(cells: pa.ChunkedArray) -> pa.StructArray:
    """The `values` and their `counts`, the largest first."""
    return pc.value_counts(cells.drop_null()).sort("descending", by="counts")


def matching(cells: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.if_else(pc.match_substring_regex(cells, pattern), cells, None)


def plain_ids(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """pandas writes 7 as `7.0` once a column has an empty cell."""
    return pc.replace_substring_regex(cells, r"^(-?\d+)\.0$", r"\1")


def trimmed(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(cells, ""), pa.scalar(None, pa.string()), cells)


def says_missing(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """As a category, `NA` may well be Namibia."""
    return pc.is_in(pc.utf8_lower(cells), MISSING_WORDS)


def _float_text(values: pa.Array) -> pa.Array:
    values = pc.if_else(pc.is_nan(values), None, values)
    whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
    integers = pc.if_else(whole, values, None).cast(pa.int64(), safe=False)
    return pc.coalesce(integers.cast(pa.string()), values.cast(pa.string()))


def _list_text(values: pa.Array) -> pa.Array:
    lists = values.cast(pa.list_(values.type.value_type))
    marked = pc.binary_join_element_wise(ELEMENT_MARK, pc.fill_null(_text(lists.values), ""), "")
    return pc.binary_join(pa.ListArray.from_arrays(lists.offsets, marked), "")


def _text(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _text(values.dictionary_decode())
    if pa.types.is_floating(kind):
        return _float_text(values)
    if isinstance(kind, LIST_TYPES):
        return _list_text(values)
    if pa.types.is_timestamp(kind):
        values = values.cast(pa.timestamp(kind.unit))
    if pa.types.is_decimal(kind):
        return pc.replace_substring_regex(values.cast(pa.string()), r"\.0*$", "")
    if kind == pa.uuid():
        return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    return values.cast(pa.string())


def as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each value as a clean CSV file would spell it."""
    return pa.chunked_array([trimmed(_text(chunk)) for chunk in values.chunks], pa.string())


def stored(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers, times and lists of fractions keep their type. Anything else becomes text."""
    kind = values.type
    if pa.types.is_floating(kind):
        return pc.if_else(pc.is_nan(values), None, values)
    if isinstance(kind, LIST_TYPES) and pa.types.is_floating(kind.value_type):
        return values.cast(pa.list_(kind.value_type))
    return values if pa.types.is_integer(kind) or pa.types.is_timestamp(kind) else as_text(values)


def sample(values: pa.ChunkedArray | pa.Table, size: int = SAMPLE_ROWS) -> pa.ChunkedArray | pa.Table:
    """About `size` rows from all over the file, the same ones every time."""
    if len(values) <= size:
        return values
    return values.filter(np.random.default_rng(0).random(len(values), np.float32) < size / len(values))


@dataclass(frozen=True)
class Column:
    table: "TextTable"
    name: str
    values: pa.ChunkedArray

    @cached_property
    def cells(self) -> pa.ChunkedArray:
        return self.values if self.values.type == pa.string() else as_text(self.values)

    def __str__(self) -> str:
        return f"{self.table.file}, column {self.name!r}"

    def first(self, where: pa.ChunkedArray) -> str:
        """Name the first row where the mask is true, and its value."""
        index = pc.index(where, True).as_py()
        value = (as_text(self.values[index : index + 1])[0].as_py() or "").replace(ELEMENT_MARK, " ").strip()
        shown = value if len(value) <= SHOWN_LENGTH else value[:SHOWN_LENGTH] + "..."
        return f"{self.table.row(index)}: {shown!r}"

    def as_missing(self, where: pa.ChunkedArray) -> str:
        """The config that makes an empty cell of the first such value."""
        value = as_text(self.values.filter(where)[:1])[0].as_py()
        return setting("data.missing", self.name, [value])

    def refuse(self, where: pa.ChunkedArray, problem: str) -> None:
        if count := pc.sum(where).as_py():
            others = f" ({counted(count, 'such row')})" if count > 1 else ""
            if pc.any(blanks := pc.and_(where, says_missing(self.cells))).as_py():
                others += f". If it stands for an empty cell, add to the config:{self.as_missing(blanks)}"
            raise DataError(f"{self}, {self.first(where)} {problem}{others}")

    def unread(self, parsed: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.and_(pc.is_valid(self.values), pc.is_null(parsed))


@dataclass(frozen=True)
class TextTable:
    """Cells are trimmed strings, or what `stored` keeps of a typed file, and null where empty.

    decimal: the decimal mark, where the file or the config shows which it is.
    kinds: the kinds of features that the file's format fixes.
    parts: for a table of several files, what to call each one's rows, and `part_numbers` each row's file.
    part_schemas: each of those files' own columns.
    spaced_lists: columns that the header types as lists with spaces between the values.
    lost: how many rows of data were skipped.
    """

    file: str
    cells: pa.Table
    row_numbers: NDArray[np.int32]
    row_word: str = "row"
    decimal: str | None = None
    config: DataConfig = field(default_factory=DataConfig)
    kinds: Mapping[str, str] = field(default_factory=dict)
    parts: Sequence[str] = ()
    part_numbers: NDArray[np.int32] | None = None
    part_schemas: Mapping[str, pa.Schema] = field(default_factory=dict)
    spaced_lists: Sequence[str] = ()
    lost: int = 0

    @property
    def names(self) -> list[str]:
        return list(self.cells.column_names)

    def column(self, name: str) -> Column:
        return Column(self, name, self.cells[name])

    def row(self, index: int) -> str:
        word = self.row_word if self.part_numbers is None else self.parts[self.part_numbers[index]]
        return f"{word} {self.row_numbers[index]}"

    def with_column(self, name: str, cells: pa.ChunkedArray) -> "TextTable":
        if name in self.names:
            return replace(self, cells=self.cells.set_column(self.names.index(name), name, cells))
        return replace(self, cells=self.cells.append_column(name, cells))

    def take(self, rows: NDArray[np.intp]) -> "TextTable":
        parts = None if self.part_numbers is None else self.part_numbers[rows]
        return replace(
            self, cells=self.cells.take(rows), row_numbers=self.row_numbers[rows], part_numbers=parts
        )

    def spread(self, key: str, names: Sequence[str], always: Sequence[str] = ()) -> "TextTable":
        """A shop's export says what holds for a whole order, or a whole product, in its first row only."""
        table, keys = self, self.column(key).cells
        if not (sparse := [name for name in names if self.cells[name].null_count]):
            return self
        firsts = np.asarray(pc.index_in(keys, keys, skip_nulls=True).fill_null(-1))
        is_first = firsts == np.arange(len(keys))
        is_later = ~is_first & (firsts >= 0)
        for name in sparse if is_later.any() else ():
            values, filled = self.cells[name], np.asarray(pc.is_valid(self.cells[name]))
            if name in always or 4 * filled[is_later].mean() < filled[is_first].mean():
                sources = pc.index_in(keys, pc.if_else(filled, keys, None), skip_nulls=True)
                table = table.with_column(name, pc.coalesce(values, values.take(sources)))
        return table

    def skip(
        self, where: pa.ChunkedArray, reason: str, notes: list[str], is_data: bool = True
    ) -> "TextTable":
        """The only way to drop rows, so that none goes without a count."""
        where = pc.fill_null(where, False)
        count = pc.sum(where).as_py()
        if not count:
            return self
        first = self.row(pc.index(where, True).as_py())
        warning = "warning: " if is_data and count >= max(2, WARNED_SHARE * len(where)) else ""
        notes.append(f"{warning}{self.file}: skipped {counted(count, 'row')} {reason} (first: {first})")
        return replace(self.take(np.flatnonzero(pc.invert(where))), lost=self.lost + count * is_data)

    def skip_blank(self, names: Sequence[str], notes: list[str]) -> "TextTable":
        blank = reduce(pc.and_, (pc.is_null(self.cells[name]) for name in names))
        return self.skip(blank, "with no values", notes, is_data=False)

    def skip_without(self, names: Sequence[str], notes: list[str]) -> "TextTable":
        table = self
        for name in names:
            table = table.skip(pc.is_null(table.cells[name]), f"with no {name!r}", notes)
            if not len(table.cells):
                raise DataError(f"{self.file}, column {name!r}: no usable row has a value")
        return table


def numbered(count: int, first: int = 1) -> NDArray[np.int32]:
    return np.arange(first, first + count, dtype=np.int32)
