"""Read CSV, TSV and their relatives."""

from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank_training.data.files import File, utf8_copy
from reelrank_training.data.header import Header, IsHeader, find_header
from reelrank_training.data.numbers import evident_decimal
from reelrank_training.data.scanning import (
    CELL_COUNT,
    keep_empty_lines,
    mark_end,
    scan_any_quoting,
    scan_whole,
)
from reelrank_training.data.table import TextTable, counted, numbered

TOO_WIDE = "has more cells than the header; put quotes around a value that holds the separator"
MOST_TOO_WIDE_SHARE = 0.01


def _tidy(file: File, cells: pa.Table, header: Header, notes: list[str]) -> TextTable:
    table = TextTable(str(file), cells, numbered(len(cells), header.rows_above + 1))
    blank = reduce(pc.and_, map(pc.is_null, cells.columns[:-1]))
    table = table.skip(blank, "with no values", notes)
    named = {str(position): name for position, name in enumerate(header.names) if name}
    repeats = reduce(pc.and_, (pc.equal(table.cells[position], name) for position, name in named.items()))
    table = table.skip(repeats, "repeating the header", notes)
    if len(named) > 1:
        unsplit = pc.equal(table.cells[CELL_COUNT], 1)
        if pc.all(unsplit).as_py():
            raise DataError(f"{file}, {table.row(0)}: no row has the separator {header.separator!r}")
        table = table.skip(unsplit, "with no separator", notes)

    too_wide = pc.greater(table.cells[CELL_COUNT], len(header.names))
    if (pc.mean(too_wide).as_py() or 0) > MOST_TOO_WIDE_SHARE:
        raise DataError(f"{file}, {table.row(pc.index(too_wide, True).as_py())}: {TOO_WIDE}")
    table = table.skip(too_wide, "with more cells than the header, as from a separator without quotes", notes)
    for position in table.names[:-1]:
        if position not in named and table.cells[position].null_count < len(table.cells):
            notes.append(f"{file}: left out column {int(position) + 1}, which has no name")
    short = pc.less(table.cells[CELL_COUNT], len(header.names))
    if count := pc.sum(short).as_py():
        first = table.row(pc.index(short, True).as_py())
        notes.append(f"{file}: {counted(count, 'row')} ended early; the rest is missing (first: {first})")
    return replace(table, cells=table.cells.select(list(named)).rename_columns(list(named.values())))


def read_delimited(file: File, is_header: IsHeader, notes: list[str]) -> TextTable:
    with utf8_copy(file, keep_empty_lines) as path:
        header = find_header(path, is_header)
        if header is None:
            raise DataError(f"{file}: is empty")
        if header.rows_above > 1:
            notes.append(f"{file}: skipped {counted(header.rows_above - 1, 'row')} above the header")
        mark_end(path)
        table = _tidy(file, scan_any_quoting(file, path, header, notes), header, notes)
    return replace(table, decimal=evident_decimal(table))


def read_headerless(file: File, separator: str, names: list[str], notes: list[str]) -> TextTable:
    """Read a file whose format fixes the columns and has no quoting."""
    header = Header(separator, names, 0, len(names))
    with utf8_copy(file, keep_empty_lines) as path:
        mark_end(path)
        return _tidy(file, scan_whole(file, path, header, ""), header, notes)
