"""Move the store's log into Parquet files, and read them back.

A run that dies between writing a file and trimming the log leaves entries that the next run
archives again, so readers must ignore repeats. pyarrow is imported late to keep it out of workers.
"""

import asyncio
import io
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec

from reelrank.archive.erasures import Erasures, is_erased, read_erasures
from reelrank.errors import ConfigError, RegistryError
from reelrank.registry import Registry
from reelrank.store.base import Store
from reelrank.store.records import LogEntry

if TYPE_CHECKING:
    import pyarrow as pa

_FOLDER = "archive"
_FORMAT = {b"reelrank.format": b"1"}
_PURGED = "purged.json"
_FILE_ENTRIES = 100_000
_BATCH_ENTRIES = 1000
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
}
# JSON text, since their keys depend on the model's schema.
_NESTED = ("context", "features")


def _write(registry: Registry, name: str, entries: Sequence[LogEntry]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = msgspec.to_builtins(entries)
    for row in rows:
        row.update({column: msgspec.json.encode(row[column]).decode() for column in _NESTED if column in row})
    buffer = io.BytesIO()
    table = pa.Table.from_pylist(rows, pa.schema(COLUMNS.items(), _FORMAT))
    pq.write_table(table, buffer, compression="zstd", write_page_checksum=True)
    registry.write(f"{_FOLDER}/{name}", buffer.getvalue())


def _table(registry: Registry, name: str) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.parquet as pq

    content = pa.BufferReader(registry.read(f"{_FOLDER}/{name}") or b"")
    try:
        table = pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise RegistryError(f"{_FOLDER}/{name} is corrupt: {error}") from error
    if table.schema.metadata != _FORMAT:
        raise RegistryError(f"{_FOLDER}/{name} is of a format that this release does not know")
    return table


def _entries(batch: "pa.RecordBatch") -> list[LogEntry]:
    rows = [
        {
            key: msgspec.json.decode(value) if key in _NESTED else value
            for key, value in row.items()
            if value is not None
        }
        for row in batch.to_pylist()
    ]
    return msgspec.convert(rows, list[LogEntry])


def _read(registry: Registry, name: str) -> list[LogEntry]:
    # In batches: a conversion holds the GIL, and a worker that refills has requests to answer.
    return [entry for batch in _table(registry, name).to_batches(_BATCH_ENTRIES) for entry in _entries(batch)]


def _files(registry: Registry) -> list[str]:
    return [name for name in registry.names(_FOLDER) if name.endswith(".parquet")]


def archived(registry: Registry, erasures: Erasures) -> Iterator[list[LogEntry]]:
    """Each file's entries, less the erased ones. Order them by `received_at`, not by place."""
    for name in _files(registry):
        yield [entry for entry in _read(registry, name) if not is_erased(entry, erasures)]


def archived_tables(registry: Registry) -> Iterator["pa.Table"]:
    """Each file's COLUMNS, for bulk readers. Erased users' entries may still be among them."""
    return (_table(registry, name) for name in _files(registry))


def _purge(registry: Registry) -> None:
    """Rewrite the files that hold an erased user's entries, if anyone was erased since the last time."""
    erasures = read_erasures(registry)
    stamp = msgspec.json.encode([len(erasures), max(erasures.values(), default=0)])
    if not erasures or registry.read(f"{_FOLDER}/{_PURGED}") == stamp:
        return
    for name in _files(registry):
        entries = _read(registry, name)
        kept = [entry for entry in entries if not is_erased(entry, erasures)]
        if len(kept) < len(entries):
            _write(registry, name, kept)
    registry.write(f"{_FOLDER}/{_PURGED}", stamp)


def _check_owner(registry: Registry, served: Sequence[str]) -> None:
    """Another deployment's --home would move the log to where its servers never look."""
    registry.check_present()
    if served and not {*registry.versions(), *registry.state().previous}.intersection(served):
        raise ConfigError(
            f"this Redis last served version {served[-1]}, which this registry does not know. Check --home, "
            "--models and --redis-url; if they are right, start a server with them first"
        )


async def archive_log(store: Store, registry: Registry) -> int:
    """Archive at least all that was logged before the call. Return the number of entries moved.

    Two runs at once lose nothing; they only write some entries twice.
    """
    started, moved = time.time(), 0
    await asyncio.to_thread(_check_owner, registry, await store.served_versions())
    while logged := await store.oldest_logged(_FILE_ENTRIES):
        await asyncio.to_thread(registry.check_present)
        erasures = await asyncio.to_thread(read_erasures, registry)
        entries = [entry for _, entry in logged if not is_erased(entry, erasures)]
        await asyncio.to_thread(_write, registry, f"{time.time_ns()}.parquet", entries)
        await store.trim([place for place, _ in logged])
        moved += len(entries)
        # Under steady traffic the log is never empty.
        if all(entry.received_at > started for _, entry in logged):
            break
    await asyncio.to_thread(_purge, registry)
    return moved
