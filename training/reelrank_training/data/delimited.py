"""Read CSV, TSV and their relatives, one row for every row of the file."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank_training.data.files import File, utf8_copy
from reelrank_training.data.sql import BATCH_ROWS, connect
from reelrank_training.data.table import TextTable, counted, numbered, trimmed
from reelrank_training.data.values import evident_decimal

SEPARATORS = ",;\t|"
HEAD_ROWS = 100

# How many of the expected names a row holds.
IsHeader = Callable[[Sequence[str]], int]

# With a null string that no cell holds, null means that the row ended early.
READ_CSV = """
    FROM read_csv($path, columns = $columns, delim = $separator, quote = $quote, escape = $quote,
        skip = $skip, header = false, auto_detect = false, null_padding = true, parallel = false,
        nullstr = chr(1), buffer_size = 8000000, store_rejects = true, rejects_limit = 1000)
"""
FIRST_REJECT = """
    SELECT line, error_type, error_message, max(column_idx) OVER () FROM reject_errors
    ORDER BY error_type = 'TOO MANY COLUMNS', line LIMIT 1
"""
OPEN_QUOTE = 'a quote is not closed; inside quotes, write " as ""'
CELL_COUNT = "cell count"
LAST_LINE = "\x04"
MOST_CELLS = 10_000

TOO_WIDE = "has more cells than the header; put quotes around a value that holds the separator"
MOST_TOO_WIDE_SHARE = 0.01


class Header(NamedTuple):
    """`rows_above` counts the rows before the data; `width` the cells of the widest row seen."""

    separator: str
    names: list[str]
    rows_above: int
    width: int


def _head(path: Path, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    # Under a wrong separator a stray quote can swallow the rest of the file.
    with path.open(encoding="utf-8", newline="") as text, suppress(csv.Error):
        for row in islice(csv.reader(text, delimiter=separator, skipinitialspace=True), HEAD_ROWS):
            rows.append([cell.strip() for cell in row])
    return rows


def _is_data(rows: list[list[str]], index: int) -> bool:
    """A film's type may be `Movie`, which is also a name for the id. What stands around it tells."""
    row = rows[index]
    follows_full_row = any(len(earlier) == len(row) and all(earlier[1:]) for earlier in rows[:index])
    others = (other for other in rows if other != row)
    return follows_full_row and (
        any(map(str.isdecimal, row))
        or any(cell and cell == own for other in others for cell, own in zip(other, row, strict=False))
    )


def _candidates(path: Path, is_header: IsHeader) -> Iterator[tuple[tuple[int, int, int], Header]]:
    heads = {separator: _head(path, separator) for separator in SEPARATORS}
    # A space separates only where nothing else does, and then not the words of a lone column's name.
    if all(len(row) < 2 and not is_header(row) for rows in heads.values() for row in rows):
        heads = {" ": _head(path, " ")}
    for separator, rows in heads.items():
        widths = Counter(len(row) for row in rows if any(row))
        for index, row in enumerate(rows):
            if any(row):
                if (known := is_header(row)) == 1 and _is_data(rows, index):
                    continue
                # With no known name in sight, the header is the first row of the usual width.
                usual = widths[len(row)] * (len(row) > 1)
                last_named = max(position for position, name in enumerate(row) if name)
                rank = (known, last_named if known else usual, -index)
                yield rank, Header(separator, row[: last_named + 1], index + 1, max(widths))


def _given_header(file: File, path: Path, names: list[str]) -> Header:
    """The separator is the one that gives most rows as many cells as there are names."""
    with path.open(encoding="utf-8") as text:
        lines = [line.strip() for line in islice(text, HEAD_ROWS)]
    fits = {
        mark: sum(line.count(mark) == len(names) - 1 for line in lines) for mark in ("::", *SEPARATORS, " ")
    }
    fits |= {mark: sum(len(row) == len(names) for row in _head(path, mark)) for mark in SEPARATORS}
    if not any(fits.values()):
        raise DataError(f"{file}: no row has the {len(names)} columns that [data.headers] names")
    return Header(max(fits, key=fits.__getitem__), names, 0, len(names))


def _keep_empty_lines(block: str) -> str:
    """DuckDB passes over empty lines, which would put every later row number off."""
    if block.startswith("\n") or "\n\n" in block:
        return re.sub(r"(?m)^\n", " \n", block)
    return block


def _cell_count(batch: pa.RecordBatch, width: int) -> pa.Array:
    """Past the header's width only cells with a value count, since a trailing separator does no harm."""
    spare = [trimmed(cells) for cells in batch.columns[width:] if cells.null_count < len(cells)]
    return reduce(pc.add, (pc.is_valid(cells).cast(pa.int16()) for cells in batch.columns[:width] + spare))


def _scan(file: File, path: Path, header: Header, quote: str) -> pa.Table:
    """Cells under their positions, then the number of cells that each row has."""
    width = len(header.names)
    positions = [str(position) for position in range(header.width)]
    schema = pa.schema([*((name, pa.string()) for name in positions[:width]), (CELL_COUNT, pa.int16())])
    parameters = {
        "path": str(path),
        "columns": dict.fromkeys(positions, "VARCHAR"),
        "separator": header.separator,
        "quote": quote,
        "skip": header.rows_above,
    }
    batches = []
    with connect() as connection:
        try:
            for batch in connection.sql(READ_CSV, params=parameters).to_arrow_reader(BATCH_ROWS):
                columns = [*map(trimmed, batch.columns[:width]), _cell_count(batch, width)]
                batches.append(pa.record_batch(columns, schema=schema))
        except (duckdb.Error, OSError) as error:
            raise DataError(f"{file}: {str(error).splitlines()[0]}") from None
        for line, fault, message, widest in connection.sql(FIRST_REJECT).fetchall():
            if fault == "TOO MANY COLUMNS" and header.width < MOST_CELLS:
                return _scan(file, path, header._replace(width=2 * max(widest, header.width)), quote)
            raise DataError(f"{file}, row {line}: {OPEN_QUOTE if fault == 'UNQUOTED VALUE' else message}")
    cells = pa.Table.from_batches(batches, schema)
    # A quote that stays open makes DuckDB drop the rest of the file without a word.
    if not len(cells) or cells[0][-1].as_py() != LAST_LINE:
        cut_short = len(cells) and cells[CELL_COUNT][-1].as_py() < width
        raise DataError(f"{file}, row {header.rows_above + len(cells) + (not cut_short)}: {OPEN_QUOTE}")
    return cells.slice(0, len(cells) - 1)


def _scan_any_quoting(file: File, path: Path, header: Header, notes: list[str]) -> pa.Table:
    """Many writers quote nothing, and so leave a title such as `"Crocodile" Dundee` as it is."""
    try:
        return _scan(file, path, header, '"')
    except DataError:
        cells = _scan(file, path, header, "")
        quoted = [pc.match_substring_regex(column, r'^"[^"]*$|^".*"$') for column in cells.columns[:-1]]
        if pc.any(reduce(pc.or_kleene, quoted)).as_py():
            raise
    notes.append(f"{file}: quotes were read as part of the values")
    return cells


def _tidy(file: File, cells: pa.Table, header: Header, notes: list[str]) -> TextTable:
    table = TextTable(str(file), cells, numbered(len(cells), header.rows_above + 1))
    table = table.skip_blank(table.names[:-1], notes)
    named = {str(position): name for position, name in enumerate(header.names) if name}
    repeats = reduce(pc.and_, (pc.equal(table.cells[position], name) for position, name in named.items()))
    table = table.skip(repeats, "repeating the header", notes, is_data=False)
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


def read_delimited(
    file: File, content: BytesIO, known: Header | list[str] | IsHeader, notes: list[str]
) -> TextTable:
    """`known` is a format's fixed layout, without quoting, or the columns' names, or how to find them."""
    with utf8_copy(file, content, _keep_empty_lines) as path:
        if isinstance(known, Header):
            header = known
        elif isinstance(known, list):
            header = _given_header(file, path, known)
        else:
            # The first of the longest rows with most of the expected names.
            best = max(_candidates(path, known), key=lambda ranked: ranked[0], default=None)
            if best is None:
                raise DataError(f"{file}: is empty")
            header = best[1]
        if header.rows_above > 1:
            notes.append(f"{file}: skipped {counted(header.rows_above - 1, 'row')} above the header")
        with path.open("a", encoding="utf-8", newline="") as text:
            text.write(f"\n{LAST_LINE}\n")
        cells = (
            _scan(file, path, header, "") if header is known else _scan_any_quoting(file, path, header, notes)
        )
    table = _tidy(file, cells, header, notes)
    return replace(table, decimal=evident_decimal(table))
