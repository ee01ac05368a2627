"""Read CSV, TSV and their relatives."""

import re
from dataclasses import replace
from functools import reduce
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank_training.data.files import File, utf8_copy
from reelrank_training.data.header import Header, IsHeader, find_header
from reelrank_training.data.numbers import evident_decimal
from reelrank_training.data.sql import BATCH_ROWS, connect
from reelrank_training.data.table import TextTable, counted, numbered, trimmed

# With a null string that no cell holds, null means that the row ended early.
READ_CSV = """
    FROM read_csv($path, columns = $columns, delim = $separator, quote = $quote, escape = $quote,
        skip = $skip, header = false, auto_detect = false, null_padding = true, parallel = false,
        nullstr = chr(1), buffer_size = 8000000)
"""
TOO_WIDE = "has more cells than the header; put quotes around a value that holds the separator"
CELL_COUNT = "cell count"


def _keep_empty_lines(block: str) -> str:
    """DuckDB passes over empty lines, which would put every later row number off."""
    if block.startswith("\n") or "\n\n" in block:
        return re.sub(r"(?m)^\n", " \n", block)
    return block


def _scan(path: Path, header: Header, quote: str) -> pa.Table:
    """Cells under their positions, then the number of cells that each row has."""
    positions = [str(position) for position in range(header.width)]
    schema = pa.schema([*((name, pa.string()) for name in positions), (CELL_COUNT, pa.int16())])
    parameters = {
        "path": str(path),
        "columns": dict.fromkeys(positions, "VARCHAR"),
        "separator": header.separator,
        "quote": quote,
        "skip": header.rows_above,
    }
    batches = []
    with connect() as connection:
        for batch in connection.sql(READ_CSV, params=parameters).to_arrow_reader(BATCH_ROWS):
            count = reduce(pc.add, (pc.is_valid(cells).cast(pa.int16()) for cells in batch.columns))
            batches.append(pa.record_batch([*map(trimmed, batch.columns), count], schema=schema))
    return pa.Table.from_batches(batches, schema)


def _malformed(file: File, error: Exception) -> DataError:
    line = re.search(r"on Line: (\d+)", str(error))
    if line and "Expected Number of Columns" in str(error):
        return DataError(f"{file}, row {line[1]}: {TOO_WIDE}")
    if line and "unterminated quote" in str(error):
        return DataError(f'{file}, row {line[1]}: a quote is not closed; inside quotes, write " as ""')
    return DataError(f"{file}: is not a readable table: {str(error).splitlines()[0]}")


def _scan_any_quoting(file: File, path: Path, header: Header, notes: list[str]) -> pa.Table:
    """Many writers quote nothing, and so leave a title such as `"Crocodile" Dundee` as it is."""
    try:
        return _scan(path, header, '"')
    except (duckdb.Error, OSError) as error:
        malformed = _malformed(file, error)
    try:
        cells = _scan(path, header, "")
    except (duckdb.Error, OSError):
        raise malformed from None
    half_or_wholly_quoted = r'^"[^"]*$|^".*"$'
    if any(pc.any(pc.match_substring_regex(c, half_or_wholly_quoted)).as_py() for c in cells.columns[:-1]):
        raise malformed
    notes.append(f"{file}: quotes were read as part of the values")
    return cells


def _tidy(file: File, cells: pa.Table, header: Header, notes: list[str]) -> TextTable:
    table = TextTable(str(file), cells, numbered(len(cells), header.rows_above + 1))
    blank = reduce(pc.and_, map(pc.is_null, cells.columns[:-1]))
    table = table.skip(blank, "with no values", notes)
    named = {str(position): name for position, name in enumerate(header.names) if name}
    repeats = reduce(pc.and_, (pc.equal(table.cells[position], name) for position, name in named.items()))
    table = table.skip(repeats, "repeating the header", notes)
    if len(named) > 1:
        table = table.skip(pc.equal(table.cells[CELL_COUNT], 1), "with no separator", notes)

    named_width = int(max(named, key=int)) + 1
    for position in table.names[:-1]:
        filled = pc.is_valid(table.cells[position])
        if position in named or not pc.any(filled).as_py():
            continue
        if int(position) >= named_width:
            raise DataError(f"{file}, {table.row(pc.index(filled, True).as_py())}: {TOO_WIDE}")
        notes.append(f"{file}: left out column {int(position) + 1}, which has no name")
    short = pc.less(table.cells[CELL_COUNT], named_width)
    if count := pc.sum(short).as_py():
        first = table.row(pc.index(short, True).as_py())
        notes.append(f"{file}: {counted(count, 'row')} ended early; the rest is missing (first: {first})")
    return replace(table, cells=table.cells.select(list(named)).rename_columns(list(named.values())))


def read_delimited(file: File, is_header: IsHeader, notes: list[str]) -> TextTable:
    with utf8_copy(file, _keep_empty_lines) as path:
        header = find_header(path, is_header)
        if header is None:
            raise DataError(f"{file}: is empty")
        if header.rows_above > 1:
            notes.append(f"{file}: skipped {counted(header.rows_above - 1, 'row')} above the header")
        table = _tidy(file, _scan_any_quoting(file, path, header, notes), header, notes)
    return replace(table, decimal=evident_decimal(table))


def read_headerless(file: File, separator: str, names: list[str], notes: list[str]) -> TextTable:
    """Read a file whose format fixes the columns and has no quoting."""
    header = Header(separator, names, 0, len(names))
    with utf8_copy(file, _keep_empty_lines) as path:
        try:
            return _tidy(file, _scan(path, header, ""), header, notes)
        except (duckdb.Error, OSError) as error:
            raise _malformed(file, error) from None
