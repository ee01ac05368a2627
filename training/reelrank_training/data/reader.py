"""Read files of any supported format as one table."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from reelrank.errors import DataError
from reelrank.features.kinds.list import ELEMENT_MARK
from reelrank_training.data.dataset import Reading
from reelrank_training.data.delimited import read_delimited
from reelrank_training.data.files import File, utf8_copy
from reelrank_training.data.movielens import as_movies, read_native
from reelrank_training.data.sources import (
    ID_ROLES,
    TYPE_SUFFIX,
    USUAL_NAMES,
    DataConfig,
    find_name,
    name_words,
    squashed,
)
from reelrank_training.data.sql import BATCH_ROWS, connect
from reelrank_training.data.table import TextTable, as_text, numbered, stored, trimmed

Which = Literal["log", "items", "users"]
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

SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")


def _table(file: File, columns: dict[str, pa.ChunkedArray], notes: list[str]) -> TextTable:
    if not columns:
        raise DataError(f"{file}: is empty, or holds no records with named values")
    cells = pa.table(list(columns.values()), [name.strip() for name in columns])
    return TextTable(str(file), cells, numbered(len(cells)), "record", ".").skip_blank(
        cells.column_names, notes
    )


def _read_parquet(file: File, content: BytesIO, notes: list[str]) -> TextTable:
    try:
        source = pq.read_table(pa.BufferReader(content.getvalue()))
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


def _read_json_lines(file: File, content: BytesIO, notes: list[str]) -> TextTable:
    with utf8_copy(file, content) as path:
        try:
            return _table(file, _json_columns(file, path, notes), notes)
        except (duckdb.Error, OSError) as error:
            line = re.search(r"in line (\d+)", str(error))
            # DuckDB names the line after the faulty one.
            place = f"{file}, record {int(line[1]) - 1}" if line else file
            raise DataError(f"{place}: is not valid JSON Lines, with one whole object on each line") from None


def _read(file: File, which: Which, reading: Reading) -> TextTable | None:
    """None for a file without content, as an export leaves for a task that had no rows."""
    config, schema, notes = reading.config, reading.schema, reading.notes
    suffix, content = file.name.suffix, BytesIO(file.content())
    if suffix in SPREADSHEET_SUFFIXES:
        raise DataError(f"{file}: is a spreadsheet; save it as CSV")
    if not content.getvalue() or content.getvalue().isspace():
        return None
    # Athena, BigQuery and Redshift give their parts no suffix.
    if suffix in (".parquet", ".pq") or content.getvalue().startswith(b"PAR1\x15"):
        return _read_parquet(file, content, notes)
    if suffix in (".jsonl", ".ndjson", ".json") or (not suffix and content.getvalue().startswith(b'{"')):
        return _read_json_lines(file, content, notes)
    if config.headers and which in config.headers:
        return read_delimited(file, content, config.headers[which], notes)
    found = {**(schema.columns if schema else {}), **config.columns}
    roles = ID_ROLES if which == "log" else ID_ROLES[:1] if which == "users" else ID_ROLES[1:]
    ids = [[found.get(role, ""), *USUAL_NAMES[role], "" if which == "log" else "id"] for role in roles]
    trusted = bool(schema and schema.on("user" if which == "users" else "item")) and which != "log"
    return read_native(file, content, trusted, notes) or read_delimited(
        file, content, lambda row: sum(bool(find_name(names, row)) for names in ids), notes
    )


def _named(file: File, table: TextTable) -> TextTable:
    """Take types out of the names, and add the columns that folders such as `day=2026-01-31` stand for."""
    names = [TYPE_SUFFIX.sub("", name) or name for name in table.names]
    for name, count in Counter(names).items():
        if count > 1 and not name[:1].isdecimal():
            raise DataError(
                f"{file}: the header row has {count} columns named {name!r}; rename or remove one"
            )
    # The first row of a file without a header may well repeat a number.
    names = [f"{name} ({at + 1})" if name in names[:at] else name for at, name in enumerate(names)]
    # RecBole puts spaces between a list's values.
    spaced = [name for name, typed in zip(names, table.names, strict=True) if typed.endswith(":token_seq")]
    table = replace(table, cells=table.cells.rename_columns(names))
    table = replace(
        table, spaced_lists=[name for name in spaced if name_words(name)[-1] not in ("title", "name")]
    )
    for key, _, value in (folder.partition("=") for folder in file.relative.parent.parts if "=" in folder):
        if key not in names:
            cell = pa.scalar(
                None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) or None, pa.string()
            )
            table = table.with_column(key, pa.chunked_array([pa.repeat(cell, len(table.cells))]))
    return table


def _joined(location: str, files: Sequence[File], tables: Sequence[TextTable]) -> TextTable:
    """Columns are matched by name. One that a part lacks is missing in that part's rows."""
    spellings: dict[str, str] = {}
    for name in (name for table in tables for name in table.names):
        spellings.setdefault(squashed(name) or name, name)
    columns = {}
    for name in spellings.values():
        found = [table.cells[own] if (own := find_name([name], table.names)) else None for table in tables]
        if len({part.type for part in found if part is not None}) > 1:
            found = [None if part is None else as_text(part) for part in found]
        kind = next(part.type for part in found if part is not None)
        chunks = [
            [pa.nulls(len(table.cells), kind)] if part is None else part.chunks
            for table, part in zip(tables, found, strict=True)
        ]
        columns[name] = pa.chunked_array([chunk for part in chunks for chunk in part], kind)
    decimals = {table.decimal for table in tables} - {None}
    return replace(
        tables[0],
        file=location,
        cells=pa.table(columns),
        row_numbers=np.concatenate([table.row_numbers for table in tables]),
        decimal=decimals.pop() if len(decimals) == 1 else None,
        parts=[f"{file.relative} {table.row_word}" for file, table in zip(files, tables, strict=True)],
        part_numbers=numbered(len(tables), 0).repeat([len(table.cells) for table in tables]),
        part_schemas={str(file): table.cells.schema for file, table in zip(files, tables, strict=True)},
        lost=sum(table.lost for table in tables),
    )


def _without_placeholders(table: TextTable, config: DataConfig) -> TextTable:
    for name in table.names:
        if placeholders := config.missing_in(name):
            column = table.column(name)
            is_placeholder = pc.is_in(column.cells, pa.array(placeholders))
            table = table.with_column(name, pc.if_else(is_placeholder, None, column.values))
    return table


def read_table(location: str, files: Sequence[File], which: Which, reading: Reading) -> TextTable:
    read = ((file, _read(file, which, reading)) for file in files)
    parts = {file: _named(file, table) for file, table in read if table and len(table.cells)}
    if not parts:
        raise DataError(f"{files[0] if len(files) == 1 else location}: is empty, with no rows of data")
    table = next(iter(parts.values()))
    if len(parts) > 1:
        table = _joined(location, list(parts), list(parts.values()))
        listed = ", ".join(str(file.relative) for file in list(parts)[:3]) + ", ..." * (len(parts) > 3)
        reading.notes.append(f"{location}: read {len(parts):,} files as one table ({listed})")
    elif files[0].name.name == "movies.csv" and which == "items":
        table = as_movies(table)
    table = _without_placeholders(table, reading.config)
    return replace(
        table, decimal=reading.config.decimal or table.decimal, date_format=reading.config.date_format
    )
