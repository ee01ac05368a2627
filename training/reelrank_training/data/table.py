"""A file's cells as text, each of which can still be traced to its row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from reelrank.errors import DataError

SHOWN_LENGTH = 40


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def trimmed(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(cells, ""), pa.scalar(None, pa.string()), cells)


def sample(values: pa.ChunkedArray | pa.Table, size: int = 200_000) -> pa.ChunkedArray | pa.Table:
    """About `size` rows from all over the file, the same ones every time."""
    if len(values) <= size:
        return values
    return values.filter(np.random.default_rng(0).random(len(values), np.float32) < size / len(values))


@dataclass(frozen=True)
class Column:
    table: "TextTable"
    name: str
    cells: pa.ChunkedArray

    def __str__(self) -> str:
        return f"{self.table.file}, column {self.name!r}"

    def first(self, where: pa.ChunkedArray) -> str:
        """Name the first row where the mask is true, and its value."""
        index = pc.index(where, True).as_py()
        value = self.cells[index].as_py() or ""
        shown = value if len(value) <= SHOWN_LENGTH else value[:SHOWN_LENGTH] + "..."
        return f"{self.table.row(index)}: {shown!r}"

    def refuse(self, where: pa.ChunkedArray, problem: str) -> None:
        if count := pc.sum(where).as_py():
            others = f" ({counted(count, 'such row')})" if count > 1 else ""
            raise DataError(f"{self}, {self.first(where)} {problem}{others}")

    def unread(self, parsed: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.and_(pc.is_valid(self.cells), pc.is_null(parsed))


@dataclass(frozen=True)
class TextTable:
    """Cells are trimmed strings, and null where empty.

    decimal: the decimal mark, where the file or the config shows which it is.
    kinds: the kinds of features that the file's format fixes.
    """

    file: str
    cells: pa.Table
    row_numbers: NDArray[np.int32]
    row_word: str = "row"
    decimal: str | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(self.cells.column_names)

    def column(self, name: str) -> Column:
        return Column(self, name, self.cells[name])

    def row(self, index: int) -> str:
        return f"{self.row_word} {self.row_numbers[index]}"

    def with_column(self, name: str, cells: pa.ChunkedArray) -> "TextTable":
        if name in self.names:
            return replace(self, cells=self.cells.set_column(self.names.index(name), name, cells))
        return replace(self, cells=self.cells.append_column(name, cells))

    def skip(self, where: pa.ChunkedArray, reason: str, notes: list[str]) -> "TextTable":
        """The only way to drop rows, so that none goes without a count."""
        where = pc.fill_null(where, False)
        count = pc.sum(where).as_py()
        if not count:
            return self
        first = self.row(pc.index(where, True).as_py())
        notes.append(f"{self.file}: skipped {counted(count, 'row')} {reason} (first: {first})")
        kept = pc.invert(where)
        return replace(self, cells=self.cells.filter(kept), row_numbers=self.row_numbers[kept.to_numpy()])

    def skip_blank(self, notes: list[str]) -> "TextTable":
        return self.skip(reduce(pc.and_, map(pc.is_null, self.cells.columns)), "with no values", notes)

    def skip_without(self, names: Sequence[str], notes: list[str]) -> "TextTable":
        table = self
        for name in names:
            table = table.skip(pc.is_null(table.cells[name]), f"with no {name!r}", notes)
            if not len(table.cells):
                raise DataError(f"{self.file}, column {name!r}: no usable row has a value")
        return table


def numbered(count: int, first: int = 1) -> NDArray[np.int32]:
    return np.arange(first, first + count, dtype=np.int32)
