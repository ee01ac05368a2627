"""Read Parquet and JSON Lines, spelling each value as a clean CSV file would."""

import re
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from reelrank.errors import DataError
from reelrank_training.data.files import File, read_bytes, utf8_copy
from reelrank_training.data.sql import BATCH_ROWS, connect
from reelrank_training.data.table import ELEMENT_MARK, TextTable, numbered, trimmed

JSON_MACROS = f"""
    CREATE MACRO scalar_text(value) AS CASE
        WHEN json_type(value) <> 'DOUBLE' THEN value ->> '$'
        WHEN NOT isfinite(value::DOUBLE) THEN NULL
        WHEN value::DOUBLE % 1 = 0 AND regexp_matches(value, '[.eE]') THEN printf('%.0f', value::DOUBLE)
        ELSE value ->> '$' END;
    CREATE MACRO cell_text(value) AS CASE
        WHEN json_type(value) <> 'ARRAY' THEN scalar_text(value)
        ELSE array_to_string(['{ELEMENT_MARK}' || scalar_text(part) FOR part IN value::JSON[]], '') END;
"""
JSON_KEYS = """
    SELECT key, bool_or(json_type(value) = 'OBJECT') FROM (
        SELECT unnest(json_keys(json)) AS key, unnest(json -> '$.*') AS value,
            generate_subscripts(json_keys(json), 1) AS position
        FROM read_json_objects($path, format = $format)
    ) GROUP BY key ORDER BY min(position), key
"""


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
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _list_text(values)
    if pa.types.is_timestamp(kind):
        values = values.cast(pa.timestamp(kind.unit))
    if pa.types.is_decimal(kind):
        return pc.replace_substring_regex(values.cast(pa.string()), r"\.0*$", "")
    if kind == pa.uuid():
        return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    return values.cast(pa.string())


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
            chunks = [trimmed(_text(chunk)) for chunk in source[name].chunks]
            columns[name] = pa.chunked_array(chunks, pa.string())
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            notes.append(f"{file}: left out column {name!r}, of type {source[name].type}")
        source = source.drop_columns(name)
    return _table(file, columns, notes)


def _json_columns(file: File, path: Path, notes: list[str]) -> dict[str, pa.ChunkedArray]:
    with path.open(encoding="utf-8") as text:
        is_array = text.read(100).lstrip().startswith("[")
    source = {"path": str(path), "format": "array" if is_array else "newline_delimited"}
    with connect() as connection:
        connection.execute(JSON_MACROS)
        keys = []
        for key, nested in connection.execute(JSON_KEYS, source).fetchall():
            if nested:
                notes.append(f"{file}: left out column {key!r}, which holds objects")
            else:
                keys.append(key)
        if not keys:
            return {}
        pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
        cells = ", ".join(f"cell_text(cells[{index + 1}]) AS c{index}" for index in range(len(keys)))
        records = "SELECT json -> $pointers AS cells FROM read_json_objects($path, format = $format)"
        query = f"SELECT {cells} FROM ({records})"
        result = connection.sql(query, params={**source, "pointers": pointers})
        columns = result.to_arrow_reader(BATCH_ROWS).read_all().columns
    return dict(zip(keys, map(trimmed, columns), strict=True))


def read_json_lines(file: File, notes: list[str]) -> TextTable:
    with utf8_copy(file) as path:
        try:
            return _table(file, _json_columns(file, path, notes), notes)
        except (duckdb.Error, OSError) as error:
            line = re.search(r"in line (\d+)", str(error))
            # DuckDB names the line after the faulty one.
            place = f"{file}, record {int(line[1]) - 1}" if line else file
            raise DataError(f"{place}: is not valid JSON Lines, with one whole object on each line") from None
