"""Rebuild a new or emptied store from the archive."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator

from reelrank.archive.erasures import Erasures, read_erasures
from reelrank.archive.log import archived
from reelrank.features.changes import ItemState
from reelrank.registry import Registry
from reelrank.store.base import Store
from reelrank.store.records import LiveUser, LogEntry, digest

_Part = tuple[list[tuple[str, bytes]], list[ItemState]]
# More objects at once would make the garbage collector pause the worker's requests.
_PART_ENTRIES = 25_000


def _part(entries: list[LogEntry]) -> _Part:
    changes: dict[str, list[LiveUser]] = defaultdict(list)
    items = []
    for entry in entries:
        if isinstance(entry, ItemState):
            items.append(entry)
        elif change := LiveUser.of(entry):
            changes[entry.user_id].append(change)
    return [(digest(user_id), LiveUser.union(parts).frame()) for user_id, parts in changes.items()], items


def _parts(registry: Registry, erasures: Erasures) -> Iterator[_Part]:
    yield [(user, LiveUser(erased_at=time).frame()) for user, time in erasures.items()], []
    for entries in archived(registry, erasures):
        for start in range(0, len(entries), _PART_ENTRIES):
            yield _part(entries[start : start + _PART_ENTRIES])


async def refill(store: Store, registry: Registry) -> None:
    """Safe beside live writes, and safe to repeat."""
    await asyncio.to_thread(registry.check_present)
    await store.begin_refill()
    erasures = await asyncio.to_thread(read_erasures, registry)
    parts = _parts(registry, erasures)
    while part := await asyncio.to_thread(next, parts, None):
        await store.restore(part[0])
        await store.put_items(part[1])
    # Someone erased in the meantime may just have been restored.
    for user, time in (await asyncio.to_thread(read_erasures, registry)).items() - erasures.items():
        await store.erase(user, time)
    await asyncio.to_thread(registry.check_present)
    await store.finish_refill()
