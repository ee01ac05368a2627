"""Move the store's log into the archive, keep the archive in order, and read it back.

A run that dies between writing a file and trimming the log leaves entries that the next run
archives again, so readers must ignore repeats.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress

import pyarrow as pa
import pyarrow.compute as pc

from reelrank.archive import snapshot
from reelrank.archive.contents import (
    ARCHIVE,
    INDEX,
    SNAPSHOT,
    Contents,
    DamagedFileError,
    Index,
    file_name,
    newest_number,
    number_of,
    parquet_sizes,
)
from reelrank.archive.erasures import read_erasures
from reelrank.archive.ownership import claim_store
from reelrank.archive.parquet import COLUMNS as COLUMNS
from reelrank.archive.parquet import SCHEMA, check_resized, read_table, to_table, without_erased, write_table
from reelrank.archive.receipts import drop_counts
from reelrank.errors import UnavailableError
from reelrank.registry import Registry
from reelrank.store.base import Lease, Store

_FILE_ENTRIES = 100_000
_LEASE_SECONDS, _POLL_SECONDS = 6, 0.1


def archived_tables(registry: Registry) -> Iterator[pa.Table]:
    """Each file's COLUMNS, for bulk readers. Erased users' entries may still be among them."""
    contents = Contents.read(registry)
    # Where the file that held a profile, a merge or an item change is gone, the snapshot still has it.
    states = [segment.name for segment in contents.index.segments if segment.series == "states"]
    for name in contents.files + (states if contents.index.pruned else []):
        yield read_table(registry, name, list(COLUMNS))


def archived_user_ids(registry: Registry) -> Iterator[str]:
    """Those with a history or a profile, some of them repeatedly. The archive must have just been tended."""
    for segment in Contents.read(registry).index.segments:
        yield from read_table(registry, segment.name, ["user_id"])["user_id"].unique().drop_null().to_pylist()


@asynccontextmanager
async def _turn(store: Store) -> AsyncIterator[Lease]:
    """One run at a time changes the archive, and another waits."""
    while True:
        lease = Lease(store, "archive", _LEASE_SECONDS)
        async with lease.tried() as ours:
            if ours:
                yield lease
                return
        await asyncio.sleep(_POLL_SECONDS)


def _write(registry: Registry, name: str, lines: bytes) -> tuple[int, float]:
    """Return the number of entries written, and when the oldest one was received."""
    registry.check_present()
    table = to_table(lines)
    kept = without_erased(table, read_erasures(registry))
    write_table(registry, name, kept)
    return len(kept), pc.min(table["received_at"]).as_py() or 0


async def _move(store: Store, registry: Registry) -> int:
    started, moved = time.time(), 0
    newest = newest_number(list(await asyncio.to_thread(parquet_sizes, registry, ARCHIVE)))
    while (logged := await store.oldest_logged(_FILE_ENTRIES)).places:
        coming = max(time.time_ns(), newest + 1)
        # Between the two, so that a copy of the store that knows of the file also has its entries.
        await store.note_archive(newest, coming)
        count, oldest = await asyncio.to_thread(_write, registry, file_name(coming), logged.lines.entries)
        await store.trim(logged.places)
        newest, moved = coming, moved + count
        # Under steady traffic the log is never empty.
        if oldest > started:
            break
    return moved


def _purge(registry: Registry, contents: Contents) -> bool:
    """Rewrite the files that hold an erased user's entries, if anyone was erased since the last time."""
    erasures = read_erasures(registry)
    stamp = len(erasures), max(erasures.values(), default=0)
    if contents.index.purged == stamp:
        return False
    for name in contents.names:
        arrivals = read_table(registry, name, ["user_id", "received_at"])
        if len(without_erased(arrivals, erasures)) < len(arrivals):
            write_table(registry, name, without_erased(read_table(registry, name), erasures))
    contents.index.purged = stamp
    return True


def _save(registry: Registry, index: Index, lease: Lease) -> None:
    """Write the index, then remove the segments that it does not name."""
    if lease.lost:
        raise UnavailableError("another run took over the archive while this one was paused. Run it again")
    sizes, segments = parquet_sizes(registry, ARCHIVE), parquet_sizes(registry, SNAPSHOT)
    for segment in index.segments:
        index.pruned |= any(name not in sizes for name in segment.sources)
        segment.sources = [name for name in segment.sources if name in sizes]
    named = {segment.name for segment in index.segments}
    index.sizes = sizes | {name: size for name, size in segments.items() if name in named}
    index.write(registry)
    for name in segments.keys() - named:
        registry.remove(name)


def _tend(registry: Registry, lease: Lease) -> bool:
    """Return whether anyone was erased since the last time."""
    contents = Contents.read(registry)
    check_resized(registry, contents)
    purged = _purge(registry, contents)
    snapshot.extend(registry, contents)
    if contents.names or purged:
        _save(registry, contents.index, lease)
    return purged


async def archive_log(store: Store, registry: Registry) -> int:
    """Archive at least all that was logged before the call. Return the number of entries moved."""
    await claim_store(store, registry)
    async with _turn(store) as lease:
        async with store.archiving():
            moved = await _move(store, registry)
        await asyncio.to_thread(drop_counts, registry)
        if await asyncio.to_thread(_tend, registry, lease):
            await store.clear_journal()
    return moved


def _delete_old(registry: Registry, days: float, lease: Lease) -> int:
    _tend(registry, lease)
    contents = Contents.read(registry)
    files, index = contents.files, contents.index
    before = time.time_ns() - days * 24 * 3600 * 1e9
    newest = file_name(newest_number(files))
    # Only what the snapshot stands for.
    covered = {name for segment in index.segments for name in segment.sources}
    old = [name for name in files if name in covered and 0 < number_of(name) < before]
    if newest in old and not len(read_table(registry, newest, ["kind"])):
        old.remove(newest)
    if old:
        index.pruned = True
        _save(registry, index, lease)
        for name in old:
            if name == newest:
                # Its name must stay, to show that an old copy of the store is behind.
                write_table(registry, name, SCHEMA.empty_table())
            else:
                registry.remove(name)
        _save(registry, index, lease)
    return len(old)


async def delete_old(store: Store, registry: Registry, days: float) -> int:
    """Delete the files that were written more than `days` ago. Return how many."""
    async with _turn(store) as lease:
        return await asyncio.to_thread(_delete_old, registry, days, lease)


def _is_damaged(registry: Registry, name: str) -> bool:
    with suppress(DamagedFileError):
        _ = Index.read(registry) if name == INDEX else read_table(registry, name)
        return False
    return True


def _set_aside(registry: Registry, name: str) -> None:
    if (content := registry.read(name)) is not None:
        registry.write(f"damaged/{name.replace('/', '-')}", content)
        registry.remove(name)


def _set_aside_damaged(registry: Registry, lease: Lease) -> list[str]:
    # Segments are of no use without their index. The next run makes new ones from the archive.
    lost = [*parquet_sizes(registry, SNAPSHOT), INDEX] if _is_damaged(registry, INDEX) else []
    for name in lost:
        _set_aside(registry, name)
    contents = Contents.read(registry)
    if damaged := [name for name in contents.names if _is_damaged(registry, name)]:
        for name in damaged:
            _set_aside(registry, name)
        contents.index.segments = [one for one in contents.index.segments if one.name not in damaged]
        _save(registry, contents.index, lease)
    return lost + damaged


async def set_aside_damaged(store: Store, registry: Registry) -> list[str]:
    """Move the files that cannot be read to `damaged/`, and return their names."""
    async with _turn(store) as lease:
        return await asyncio.to_thread(_set_aside_damaged, registry, lease)
