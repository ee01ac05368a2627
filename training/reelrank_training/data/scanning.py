"""Split delimited text into cells with DuckDB, one row for every row of the file."""

import re
from functools import reduce
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank_training.data.files import File
from reelrank_training.data.header import Header
from reelrank_training.data.sql import BATCH_ROWS, connect
from reelrank_training.data.table import trimmed

# With a null string that no cell holds, null means that the row ended early.
READ_CSV = """
    FROM read_csv($path, columns = $columns, delim = $separator, quote = $quote, escape = $quote,
        skip = $skip, header = false, auto_detect = false, null_padding = true, parallel = false,
        nullstr = chr(1), buffer_size = 8000000)
"""
OPEN_QUOTE = 'a quote is not closed; inside quotes, write " as ""'
CELL_COUNT = "cell count"
LAST_LINE = "\x04"
MOST_CELLS = 10_000


def keep_empty_lines(block: str) -> str:
    """DuckDB passes over empty lines, which would put every later row number off."""
    if block.startswith("\n") or "\n\n" in block:
        return re.sub(r"(?m)^\n", " \n", block)
    return block


def _cell_count(batch: pa.RecordBatch, width: int) -> pa.Array:
    """Past the header's width only cells with a value count, since a trailing separator does no harm."""
    spare = [trimmed(cells) for cells in batch.columns[width:] if cells.null_count < len(cells)]
    return reduce(pc.add, (pc.is_valid(cells).cast(pa.int16()) for cells in batch.columns[:width] + spare))


def _scan(path: Path, header: Header, quote: str) -> pa.Table:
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
        for batch in connection.sql(READ_CSV, params=parameters).to_arrow_reader(BATCH_ROWS):
            columns = [*map(trimmed, batch.columns[:width]), _cell_count(batch, width)]
            batches.append(pa.record_batch(columns, schema=schema))
    return pa.Table.from_batches(batches, schema)


def scan_whole(file: File, path: Path, header: Header, quote: str) -> pa.Table:
    try:
        cells = _scan(path, header, quote)
    except (duckdb.Error, OSError) as error:
        found = re.search(r"Expected Number of Columns: \d+ Found: (\d+)", str(error))
        if found and header.width < int(found[1]) < MOST_CELLS:
            return scan_whole(file, path, header._replace(width=2 * int(found[1])), quote)
        line = re.search(r"on Line: (\d+)", str(error))
        problem = OPEN_QUOTE if "unterminated quote" in str(error) else str(error).splitlines()[0]
        raise DataError(f"{file}{f', row {line[1]}' if line else ''}: {problem}") from None
    # A quote that stays open makes DuckDB drop the rest of the file without a word.
    if not len(cells) or cells[0][-1].as_py() != LAST_LINE:
        cut_short = len(cells) and cells[CELL_COUNT][-1].as_py() < len(header.names)
        raise DataError(f"{file}, row {header.rows_above + len(cells) + (not cut_short)}: {OPEN_QUOTE}")
    return cells.slice(0, len(cells) - 1)


def scan_any_quoting(file: File, path: Path, header: Header, notes: list[str]) -> pa.Table:
    """Many writers quote nothing, and so leave a title such as `"Crocodile" Dundee` as it is."""
    try:
        return scan_whole(file, path, header, '"')
    except DataError:
        cells = scan_whole(file, path, header, "")
        quoted = [pc.match_substring_regex(column, r'^"[^"]*$|^".*"$') for column in cells.columns[:-1]]
        if pc.any(reduce(pc.or_kleene, quoted)).as_py():
            raise
    notes.append(f"{file}: quotes were read as part of the values")
    return cells


def mark_end(path: Path) -> None:
    with path.open("a", encoding="utf-8", newline="") as text:
        text.write(f"\n{LAST_LINE}\n")
