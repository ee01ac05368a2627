"""Read files of any supported format as one table."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from tempfile import NamedTemporaryFile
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
from reelrank_training.data.files import WORKBOOK_SUFFIXES, File, as_data_error, text_blocks
from reelrank_training.data.grid import IsHeader
from reelrank_training.data.movielens import as_movies, read_native
from reelrank_training.data.sources import ID_ROLES, TYPE_SUFFIX, USUAL_NAMES, find_name, name_words, squashed
from reelrank_training.data.sql import BATCH_ROWS, connect
from reelrank_training.data.table import TextTable, as_text, numbered, stored
from reelrank_training.data.workbook import read_sheet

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
# Without the last option, objects with many or sparse keys are read as one column of maps.
READ_JSON = """
    SELECT cell_text(COLUMNS(*)) FROM read_json($path, format = $format, records = true, maximum_depth = 1,
        sample_size = -1, map_inference_threshold = -1)
"""


def _typed(file: File, source: pa.Table, notes: list[str]) -> TextTable:
    columns = {}
    for name, values in zip(source.column_names, source.columns, strict=True):
        with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):
            if values.type != pa.string() or not pc.any(pc.equal(values, OBJECT_MARK)).as_py():
                columns[name.strip()] = stored(values)
        if name.strip() not in columns:
            notes.append(f"{file}: left out column {name!r}, which holds objects or bytes")
    if not columns:
        raise DataError(f"{file}: is empty, or holds no records with named values")
    table = TextTable(str(file), pa.table(columns), numbered(len(source)), "record", ".")
    return table.skip_blank(table.names, notes)


def _read_parquet(file: File, content: bytes) -> pa.Table:
    try:
        return pq.read_table(pa.BufferReader(content))
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{file}: is not a readable Parquet file: {error}") from None


def _read_json(file: File, blocks: list[str]) -> pa.Table:
    form = "array" if blocks[0].lstrip().startswith("[") else "newline_delimited"
    with as_data_error(file), NamedTemporaryFile("w", encoding="utf-8") as copy, connect() as connection:
        copy.writelines(blocks)
        copy.flush()
        blocks.clear()
        try:
            records = connection.execute(JSON_MACROS).sql(
                READ_JSON, params={"path": copy.name, "format": form}
            )
            return records.to_arrow_reader(BATCH_ROWS).read_all()
        except (duckdb.Error, OSError) as error:
            line = re.search(r"in line (\d+)", str(error))
            # DuckDB names the line after the faulty one.
            place = f"{file}, record {int(line[1]) - 1}" if line else file
            raise DataError(f"{place}: is not valid JSON Lines, with one whole object on each line") from None


def _header_rule(which: Which, reading: Reading) -> IsHeader:
    found = {**(reading.schema.columns if reading.schema else {}), **reading.config.columns}
    roles = ID_ROLES if which == "log" else ID_ROLES[:1] if which == "users" else ID_ROLES[1:]
    ids = [[found.get(role, ""), *USUAL_NAMES[role], "" if which == "log" else "id"] for role in roles]
    return lambda row: sum(bool(find_name(names, row)) for names in ids)


def _read(file: File, which: Which, reading: Reading) -> TextTable | None:
    """None for a file without content, as an export leaves for a task that had no rows."""
    schema, notes = reading.schema, reading.notes
    if file.system is None:
        return _typed(file, reading.snapshots.read(file.path), notes)
    suffix, content, names = file.name.suffix, file.content(), (reading.config.headers or {}).get(which)
    if suffix == ".numbers":
        raise DataError(f"{file}: is a spreadsheet; save it as CSV or for Excel")
    if not content or content.isspace():
        return None
    # Athena, BigQuery and Redshift give their parts no suffix.
    if suffix in (".parquet", ".pq") or content.startswith(b"PAR1\x15"):
        return _typed(file, _read_parquet(file, content), notes)
    if suffix in (".jsonl", ".ndjson", ".json") or (not suffix and content.startswith(b'{"')):
        return _typed(file, _read_json(file, text_blocks(file, content)), notes)
    read = read_sheet if suffix in WORKBOOK_SUFFIXES else read_delimited
    trusted = bool(schema and schema.on("user" if which == "users" else "item")) and which != "log"
    native = None if names else read_native(file, content, trusted, notes)
    return native or read(file, content, names or _header_rule(which, reading), notes)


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
    for column in map(table.column, table.names):
        if placeholders := reading.config.missing_in(column.name):
            is_placeholder = pc.is_in(column.cells, pa.array(placeholders))
            table = table.with_column(column.name, pc.if_else(is_placeholder, None, column.values))
    return replace(table, decimal=reading.config.decimal or table.decimal, config=reading.config)
