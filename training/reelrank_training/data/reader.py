"""Read any supported file as a table of text, and find the columns that it must have."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from reelrank.errors import DataError
from reelrank.features.kinds.list import ELEMENT_MARK
from reelrank_training.data.delimited import read_delimited
from reelrank_training.data.files import File, plain_name, read_bytes, utf8_copy
from reelrank_training.data.movielens import read_native
from reelrank_training.data.sources import DataConfig, Role, find_name
from reelrank_training.data.sql import BATCH_ROWS, connect
from reelrank_training.data.table import Column, TextTable, numbered, stored, trimmed

OBJECT_MARK = "\x03"
JSON_MACROS = f"""
    CREATE MACRO scalar_text(value) AS CASE
        WHEN json_type(value) <> 'DOUBLE' THEN value ->> '$'
        WHEN NOT isfinite(value::DOUBLE) THEN NULL
        WHEN value::DOUBLE % 1 = 0 AND regexp_matches(value, '[.eE]') THEN printf('%.0f', value::DOUBLE)
        ELSE value ->> '$' END;
    CREATE MACRO cell_text(value) AS CASE
        WHEN json_type(value) = 'OBJECT' THEN '{OBJECT_MARK}'
        WHEN json_type(value) <> 'ARRAY' THEN scalar_text(value)
        ELSE array_to_string(
            [concat('{ELEMENT_MARK}', scalar_text(part)) FOR part IN value::JSON[]], '') END;
"""
READ_JSON = "FROM read_json($path, format = $format, records = true, maximum_depth = 1, sample_size = -1)"

LONGEST_ID = 256
LISTED_COLUMNS = 30
SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")


def _table(file: File, columns: dict[str, pa.ChunkedArray], notes: list[str]) -> TextTable:
    if not columns:
        raise DataError(f"{file}: is empty, or holds no records with named values")
    cells = pa.table(list(columns.values()), [name.strip() for name in columns])
    return TextTable(str(file), cells, numbered(len(cells)), "record", ".").skip_blank(notes)


def read_parquet(file: File, notes: list[str]) -> TextTable:
    try:
        source = pq.read_table(file if isinstance(file, Path) else pa.BufferReader(read_bytes(file)))
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{file}: is not a readable Parquet file: {error}") from None
    columns = {}
    for name in source.column_names:
        try:
            columns[name] = stored(source[name])
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            notes.append(f"{file}: left out column {name!r}, of type {source[name].type}")
        source = source.drop_columns(name)
    return _table(file, columns, notes)


def _json_columns(file: File, path: Path, notes: list[str]) -> dict[str, pa.ChunkedArray]:
    with path.open(encoding="utf-8") as text:
        start = text.read(100).lstrip()
    if not start:
        return {}
    source = {"path": str(path), "format": "array" if start[0] == "[" else "newline_delimited"}
    with connect() as connection:
        connection.execute(JSON_MACROS)
        result = connection.sql(f"SELECT cell_text(COLUMNS(*)) {READ_JSON}", params=source)
        table = result.to_arrow_reader(BATCH_ROWS).read_all()
    columns = {}
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if pc.any(pc.equal(cells, OBJECT_MARK)).as_py():
            notes.append(f"{file}: left out column {name!r}, which holds objects")
        else:
            columns[name] = trimmed(cells)
    return columns


def read_json_lines(file: File, notes: list[str]) -> TextTable:
    with utf8_copy(file) as path:
        try:
            return _table(file, _json_columns(file, path, notes), notes)
        except (duckdb.Error, OSError) as error:
            line = re.search(r"in line (\d+)", str(error))
            # DuckDB names the line after the faulty one.
            place = f"{file}, record {int(line[1]) - 1}" if line else file
            raise DataError(f"{place}: is not valid JSON Lines, with one whole object on each line") from None


def _read(file: File, ids: Mapping[Role, Sequence[str]], notes: list[str]) -> TextTable:
    suffix = plain_name(file).suffix
    if suffix in SPREADSHEET_SUFFIXES:
        raise DataError(f"{file}: is a spreadsheet; save it as CSV")
    if suffix in (".parquet", ".pq"):
        return read_parquet(file, notes)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return read_json_lines(file, notes)
    return read_native(file, notes) or read_delimited(
        file, lambda row: sum(bool(find_name(names, row)) for names in ids.values()), notes
    )


def required_name(table: TextTable, role: Role, names: Sequence[str], reason: str = "") -> str:
    if name := find_name(names, table.names):
        return name
    found = ", ".join(repr(name[:40]) for name in table.names[:LISTED_COLUMNS])
    raise DataError(
        f"{table.file}: the header row has no column {names[0] or role!r}{reason}; it has {found}. "
        f'Rename a column, or set {role} = "its name" under [data.columns]'
    )


def _whole_ids(table: TextTable, name: str, notes: list[str]) -> TextTable:
    """pandas writes 7 as `7.0` once a column has an empty cell, and no request would name that id."""
    cells = table.cells[name]
    if cells.type != pa.string():
        return table.with_column(name, table.column(name).cells)
    if not pc.all(pc.match_substring_regex(cells, r"^-?\d+\.0$")).as_py():
        return table
    notes.append(f"{table.column(name)}: every id ends in .0, which was removed")
    return table.with_column(name, pc.utf8_slice_codeunits(cells, 0, -2))


def read_table(
    file: File, ids: Mapping[Role, Sequence[str]], config: DataConfig, notes: list[str]
) -> TextTable:
    """`ids` holds the names that each of the table's id columns may go by."""
    table = _read(file, ids, notes)
    id_names = [required_name(table, role, names) for role, names in ids.items()]
    name, count = Counter(table.names).most_common(1)[0]
    if count > 1:
        raise DataError(f"{file}: the header row has {count} columns named {name!r}; rename or remove one")
    if not len(table.cells):
        raise DataError(f"{file}: is empty, with no rows of data")
    for name in id_names:
        table = _whole_ids(table, name, notes)
    return replace(table, decimal=config.decimal or table.decimal, date_format=config.date_format)


def check_ids(column: Column) -> None:
    too_long = pc.greater(pc.utf8_length(column.cells), LONGEST_ID)
    column.refuse(too_long, f"is longer than the {LONGEST_ID} characters that an id may have")
    column.refuse(pc.starts_with(column.cells, ELEMENT_MARK), "is a list, not one id")
