"""Log entries as Arrow tables, and those as the registry's Parquet files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from reelrank.archive.contents import Contents, DamagedFileError
from reelrank.errors import RegistryError
from reelrank.registry import Registry
from reelrank.store.batches import log_entries
from reelrank.store.records import Erasures, LogEntry, digest

COLUMNS = {
    "kind": "string",
    "received_at": "float64",
    "event_id": "string",
    "user_id": "string",
    "item_id": "string",
    "type": "string",
    "timestamp": "float64",
    "rating": "float64",
    "request_id": "string",
    "title": "string",
    "withdrawn": "bool",
    "context": "string",
    "features": "string",
    # Format 2 added these, and any text as a `type`.
    "value": "float64",
    "order_id": "string",
    "position": "int64",
    "variant": "string",
    "patch": "string",
    "attributes": "string",
    "patched": "string",
    # Format 3 added these.
    "public": "bool",
    "unlisted": "bool",
    "into": "string",
    "until": "float64",
    "visitor": "string",
    "history": "string",
}
SCHEMA = pa.schema(COLUMNS.items())
_MARK, _FORMATS = b"reelrank.format", (b"1", b"2", b"3")
# JSON text, since their shapes vary.
_NESTED = ("context", "features", "patch", "attributes", "history")
# Columns with few distinct values. For the others, trying a dictionary costs more than it saves.
_REPEATING = ["kind", "type", "item_id", "rating", "context", "position", "variant"]
_BATCH_ENTRIES = 1000

_encode_json = msgspec.json.Encoder().encode


def widened(table: pa.Table, columns: Sequence[str] = tuple(COLUMNS)) -> pa.Table:
    """With exactly these columns, null where it has none."""
    held = set(table.column_names)
    return pa.table(
        {name: table[name] if name in held else pa.nulls(len(table), COLUMNS[name]) for name in columns}
    )


def _table_of(kind: type[LogEntry], entries: Sequence[LogEntry]) -> pa.Table:
    columns = {"kind": pa.repeat(kind.__struct_config__.tag, len(entries))}
    for name in kind.__struct_fields__:
        values = list(map(attrgetter(name), entries))
        if name == "context":
            values = [_encode_json(value) if value else None for value in values]
        elif name in _NESTED:
            values = [None if value is None else _encode_json(value) for value in values]
        columns[name] = pa.array(values, COLUMNS[name])
    return widened(pa.table(columns))


def to_table(lines: bytes) -> pa.Table:
    """From the log's lines."""
    by_kind = defaultdict(list)
    for entry in log_entries(lines):
        by_kind[type(entry)].append(entry)
    return pa.concat_tables([SCHEMA.empty_table(), *(_table_of(*group) for group in by_kind.items())])


def to_entries(table: pa.Table) -> Iterator[list[LogEntry]]:
    """In batches: a conversion holds the GIL, and a worker that refills has requests to answer."""
    filled = [name for name in table.column_names if table[name].null_count < len(table)]
    for batch in table.select(filled).to_batches(_BATCH_ENTRIES):
        rows = [
            {
                key: msgspec.json.decode(value) if key in _NESTED else value
                for key, value in row.items()
                if value is not None
            }
            for row in batch.to_pylist()
        ]
        yield msgspec.convert(rows, list[LogEntry])


def write_table(registry: Registry, name: str, table: pa.Table) -> None:
    buffer = pa.BufferOutputStream()
    pq.write_table(
        table.replace_schema_metadata({_MARK: _FORMATS[-1]}),
        buffer,
        compression="zstd",
        use_dictionary=_REPEATING,
        write_statistics=["received_at", "timestamp"],
        write_page_checksum=True,
    )
    registry.write(name, buffer.getvalue().to_pybytes())


def read_table(registry: Registry, name: str, columns: Sequence[str] | None = None) -> pa.Table:
    """The columns asked for, whichever format the file has; or else those that it holds."""
    content = registry.read(name)
    if content is None:
        raise DamagedFileError(name, "it is gone")
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        held = file.schema_arrow
        if (held.metadata or {}).get(_MARK) not in _FORMATS:
            raise RegistryError(f"{name} is of a format that this release does not know")
        table = file.read([one for one in columns or held.names if one in held.names], use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise DamagedFileError(name, error) from error
    return widened(table, columns or held.names)


def check_resized(registry: Registry, contents: Contents) -> None:
    """Find the files that were cut short, without reading all."""
    for name in contents.resized:
        read_table(registry, name)


def coded(column: pa.ChunkedArray) -> tuple[NDArray[np.int32], NDArray[np.object_]]:
    """Each row's place among the distinct values, and those as Python objects."""
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return encoded.indices.to_numpy(), np.array(encoded.dictionary.to_pylist(), object)


def without_erased(table: pa.Table, erasures: Erasures) -> pa.Table:
    """What a user does after their erasure counts again."""
    if not erasures or not len(table):
        return table
    codes, user_ids = coded(table["user_id"])
    erased_at = np.array([-np.inf if one is None else erasures.get(digest(one), -np.inf) for one in user_ids])
    kept = table["received_at"].to_numpy() > erased_at[codes]
    return table if kept.all() else table.filter(kept)
