"""Make a table of rows of text, as a CSV file or a sheet has them: find the header, and skip the rest."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank_training.data.table import TextTable, counted, numbered, trimmed

HEAD_ROWS = 100
ROW = pa.list_(pa.string())
# Few rows are Python lists at once, since the garbage collector would walk them again and again.
ROWS_AT_ONCE, BATCHES_IN_A_CHUNK = 500, 400
TOO_WIDE = "has more cells than the header; put quotes around a value that holds the separator"
MOST_TOO_WIDE_SHARE = 0.01

# How many of the expected names a row holds.
IsHeader = Callable[[Sequence[str]], int]


class Header(NamedTuple):
    separator: str
    names: list[str]
    rows_above_data: int


def _is_data(rows: list[list[str]], index: int) -> bool:
    """A film's type may be `Movie`, which is also a name for the id. What stands around it tells."""
    row = rows[index]
    follows_full_row = any(len(earlier) == len(row) and all(earlier[1:]) for earlier in rows[:index])
    others = (other for other in rows if other != row)
    return follows_full_row and (
        any(map(str.isdecimal, row))
        or any(cell and cell == own for other in others for cell, own in zip(other, row, strict=False))
    )


def find_header(file: str, heads: Mapping[str, list[list[str]]], is_header: IsHeader) -> Header:
    """The first of the longest rows with most of the expected names, given the first rows by separator."""
    ranked = []
    for separator, head in heads.items():
        rows = [[cell.strip() for cell in row] for row in head]
        widths = Counter(len(row) for row in rows if any(row))
        for index, row in enumerate(rows):
            named = [position for position, name in enumerate(row) if name]
            if named and not ((known := is_header(row)) == 1 and _is_data(rows, index)):
                # With no known name in sight, the header is the first row of the usual width.
                fit = named[-1] if known else widths[len(row)] * (len(named) > 1)
                ranked.append(((known, fit, -index), Header(separator, row[: named[-1] + 1], index + 1)))
    if not ranked:
        raise DataError(f"{file}: is empty")
    return max(ranked, key=lambda candidate: candidate[0])[1]


def _columns(rows: pa.ListArray, width: int) -> list[pa.Array]:
    cells, starts, counts = trimmed(rows.values), np.asarray(rows.offsets)[:-1], np.diff(rows.offsets)
    columns = [cells.take(pa.array(starts + at, mask=counts <= at)) for at in range(width)]
    # Past the header's width only cells with a value count, since a trailing separator does no harm.
    spare = pc.list_slice(pa.ListArray.from_arrays(rows.offsets, cells), width)
    owners = np.asarray(spare.value_parent_indices().filter(pc.is_valid(spare.flatten())))
    counts = np.minimum(counts, width) + np.bincount(owners, minlength=len(rows))
    return [*columns, pa.array(counts, pa.int32())]


def gather(rows: Iterable[Sequence[str]], header: Header) -> list[pa.ChunkedArray]:
    """The cells under each name of the header, and then how many cells each row has."""
    data = islice(rows, header.rows_above_data, None)
    batches = (pa.array(some, ROW) for some in iter(lambda: list(islice(data, ROWS_AT_ONCE)), []))
    chunks = [_columns(pa.array([], ROW), len(header.names))]
    while some := list(islice(batches, BATCHES_IN_A_CHUNK)):
        chunks.append(_columns(pa.concat_arrays(some), len(header.names)))
    return [pa.chunked_array(column[1:], column[0].type) for column in zip(*chunks, strict=True)]


def tidy(file: str, columns: list[pa.ChunkedArray], header: Header, notes: list[str]) -> TextTable:
    if header.rows_above_data > 1:
        notes.append(f"{file}: skipped {counted(header.rows_above_data - 1, 'row')} above the header")
    cells = pa.table(columns, [str(position) for position in range(len(columns))])
    table = TextTable(file, cells, numbered(len(cells), header.rows_above_data + 1))
    table = table.skip_blank(table.names[:-1], notes)
    named = {str(position): name for position, name in enumerate(header.names) if name}
    repeats = reduce(pc.and_, (pc.equal(table.cells[position], name) for position, name in named.items()))
    table = table.skip(repeats, "repeating the header", notes, is_data=False)
    if len(named) > 1:
        unsplit = pc.equal(table.cells[-1], 1)
        if pc.all(unsplit).as_py():
            raise DataError(f"{file}, {table.row(0)}: no row has the separator {header.separator!r}")
        table = table.skip(unsplit, "with no separator", notes)

    too_wide = pc.greater(table.cells[-1], len(header.names))
    if (pc.mean(too_wide).as_py() or 0) > MOST_TOO_WIDE_SHARE:
        raise DataError(f"{file}, {table.row(pc.index(too_wide, True).as_py())}: {TOO_WIDE}")
    table = table.skip(too_wide, "with more cells than the header, as from a separator without quotes", notes)
    for position in table.names[:-1]:
        if position not in named and table.cells[position].null_count < len(table.cells):
            notes.append(f"{file}: left out column {int(position) + 1}, which has no name")
    short = pc.less(table.cells[-1], len(header.names))
    if count := pc.sum(short).as_py():
        first = table.row(pc.index(short, True).as_py())
        notes.append(f"{file}: {counted(count, 'row')} ended early; the rest is missing (first: {first})")
    return replace(table, cells=table.cells.select(list(named)).rename_columns(list(named.values())))
