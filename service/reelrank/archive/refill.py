"""Rebuild a new, emptied or outdated store from the archive."""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING

from reelrank.archive.contents import Contents, DamagedFileError, newest_number
from reelrank.archive.erasures import read_erasures
from reelrank.registry import Registry
from reelrank.store import base
from reelrank.store.base import Store
from reelrank.store.batches import chunks
from reelrank.store.records import Erasures, decode_live

if TYPE_CHECKING:
    from reelrank.archive.snapshot import Part

# The parts of the feed that a refill fills. Room is left for events that have come since the loss.
_EVENTS_SHARE, _IMPRESSIONS_SHARE = 0.85, 0.05


def review(registry: Registry) -> tuple[int, str | None]:
    """The number of the archive's newest file, and what is wrong with any."""
    contents, damage = Contents.read(registry), None
    if contents.resized:
        # Late, so that a worker is usually spared pyarrow's memory.
        from reelrank.archive.parquet import check_resized

        try:
            check_resized(registry, contents)
        except DamagedFileError as error:
            damage = str(error)
    return newest_number(contents.files), damage


async def missed_erasures(store: Store, erasures: Erasures) -> Erasures:
    """Those that the store shows no sign of."""
    missed = {}
    for users in chunks(erasures):
        for user, packed in zip(users, (await store.read("", users, ())).live, strict=True):
            if not packed or decode_live(packed).erased_at < erasures[user]:
                missed[user] = erasures[user]
    return missed


def _parts(registry: Registry, erasures: Erasures) -> Iterator["Part"]:
    contents = Contents.read(registry)
    if contents.names:
        # Late, so that a worker with nothing to refill is spared pyarrow's memory.
        from reelrank.archive.impressions import impressions
        from reelrank.archive.snapshot import live_state

        yield from impressions(registry, contents, erasures, round(_IMPRESSIONS_SHARE * base.FEED_EVENTS))
        yield from live_state(registry, contents, erasures, round(_EVENTS_SHARE * base.FEED_EVENTS))


async def refill(store: Store, registry: Registry) -> None:
    """Safe beside live writes, and safe to repeat."""
    await asyncio.to_thread(registry.check_present)
    await store.begin_refill()
    erasures = await asyncio.to_thread(read_erasures, registry)
    await store.erase_past(erasures)
    parts = _parts(registry, erasures)
    while part := await asyncio.to_thread(next, parts, None):
        await store.restore(part.frames)
        await store.put_items(part.items)
        await store.restore_feed(part.recent)
        await store.restore_shown(part.shown)
    # Someone erased in the meantime may just have been restored.
    await store.erase_past(
        dict((await asyncio.to_thread(read_erasures, registry)).items() - erasures.items())
    )
    await asyncio.to_thread(registry.check_present)
    await store.finish_refill()
