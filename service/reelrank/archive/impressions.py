"""The newest impressions, for a refill. The snapshot leaves them out, since they soon stop mattering."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.archive.contents import Contents, DamagedFileError, number_of
from reelrank.archive.parquet import coded, read_table, without_erased
from reelrank.archive.snapshot import EVENT_COLUMNS, Part, feed, newest
from reelrank.events import IMPRESSION
from reelrank.registry import Registry
from reelrank.store import shown
from reelrank.store.records import Erasures, digest

# How many of the archive's newest entries are searched. Replies are degraded until a refill ends.
_ENTRIES = 1_000_000
_PART_ROWS = 10_000
# The feed holds only an item's first impressions, which tell whether a new item has had its chance.
_FED_PER_ITEM = 30


def _tables(registry: Registry, contents: Contents) -> Iterator[pa.Table]:
    since, searched = (time.time() - shown.SECONDS) * 1e9, 0
    for name in reversed(contents.files):
        if searched < _ENTRIES and number_of(name) > since:
            # Impressions are not worth holding a refill up for.
            with suppress(DamagedFileError):
                table = read_table(registry, name, EVENT_COLUMNS)
                searched += len(table)
                yield table.filter(pc.field("type") == IMPRESSION)


def _shown(impressions: pa.Table) -> Iterator[Part]:
    for batch in impressions.to_batches(_PART_ROWS):
        lines = defaultdict(list)
        columns = (batch[name].to_pylist() for name in ("user_id", "timestamp", "item_id"))
        for user_id, timestamp, item_id in zip(*columns, strict=True):
            lines[user_id].append(shown.line(timestamp, item_id))
        yield Part(shown={digest(user_id): b"".join(own) for user_id, own in lines.items()})


def _first_of_each_item(impressions: pa.Table) -> pa.Table:
    items = coded(impressions["item_id"])[0]
    order = np.lexsort((impressions["received_at"].to_numpy(), items))
    earlier = np.arange(len(order)) - np.searchsorted(items[order], items[order])
    return impressions.take(order[earlier < _FED_PER_ITEM])


def impressions(registry: Registry, contents: Contents, erasures: Erasures, feed_size: int) -> Iterator[Part]:
    if tables := [table for table in _tables(registry, contents) if len(table)]:
        table = without_erased(pa.concat_tables(tables), erasures)
        yield from _shown(table)
        yield from feed(newest(_first_of_each_item(table), feed_size))
