"""The part of the archive that makes up the live state, so that a refill need not read the rest.

It leaves out impressions, ids, context, and every profile and item state but the latest. Events are kept in
segments of bounded size, so that neither extending the snapshot nor reading it holds it all in memory.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from reelrank.archive.contents import SNAPSHOT, Contents, Segment, Series
from reelrank.archive.parquet import COLUMNS, coded, read_table, to_entries, without_erased, write_table
from reelrank.events import action_of, enters_history
from reelrank.features.changes import ItemState, RecentEvent
from reelrank.features.history import History, entry_order, is_rating
from reelrank.registry import Registry
from reelrank.store.records import Erasures, Event, LiveUser, digest

SEGMENT_ROWS = 1_000_000
# More objects at once would make a worker's requests wait.
_PART_ROWS = 25_000

EVENT_COLUMNS = ["user_id", "item_id", "type", "rating", "timestamp", "received_at"]
_STATE_COLUMNS = [name for name in COLUMNS if name not in Event.__struct_fields__]
_STATE_COLUMNS += ["user_id", "item_id", "received_at"]


class Part(Struct):
    """A step of a refill."""

    frames: list[tuple[str, bytes]] = []
    items: list[ItemState] = []
    recent: list[RecentEvent] = []
    shown: dict[str, bytes] = {}


def _select(series: Series, table: pa.Table) -> pa.Table:
    if series == "events":
        types = pc.unique(table["type"]).drop_null()
        history = types.filter(np.array(list(map(enters_history, types.to_pylist())), bool))
        return table.select(EVENT_COLUMNS).filter(pc.is_in(table["type"], history))
    return table.select(_STATE_COLUMNS).filter(pc.is_null(table["type"]))


def _joined(series: Series, tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    if series == "events" or not len(table):
        return table
    # No merge replaces another.
    merged_at = pc.if_else(pc.is_valid(table["until"]), table["received_at"], None)
    keys = np.array(
        [coded(one)[0] for one in (table["user_id"], table["item_id"], table["patched"], merged_at)]
    )
    order = np.lexsort((-table["received_at"].to_numpy(), *keys))
    latest = np.diff(keys[:, order], prepend=-1).any(axis=0)
    return table.take(order[latest])


def _read(registry: Registry, segment: Segment) -> pa.Table:
    return read_table(registry, segment.name, EVENT_COLUMNS if segment.series == "events" else _STATE_COLUMNS)


def _additions(registry: Registry, contents: Contents) -> Iterator[tuple[Series, pa.Table, list[str]]]:
    """What the files that the snapshot does not stand for would add to it, and their names."""
    covered = {(segment.series, name) for segment in contents.index.segments for name in segment.sources}
    pending: dict[Series, dict[str, pa.Table]] = defaultdict(dict)
    for name in contents.files:
        if lacking := [series for series in get_args(Series) if (series, name) not in covered]:
            table = read_table(registry, name, list(dict.fromkeys(EVENT_COLUMNS + _STATE_COLUMNS)))
            for series in lacking:
                pending[series][name] = _select(series, table)
        for series, tables in list(pending.items()):
            if name == contents.files[-1] or sum(map(len, tables.values())) >= SEGMENT_ROWS:
                yield series, _joined(series, list(tables.values())), list(pending.pop(series))


def extend(registry: Registry, contents: Contents) -> None:
    """Write segments for the archive's new files, and note them in the index, which the caller writes."""
    segments = contents.index.segments
    for series, table, sources in _additions(registry, contents):
        last = next((segment for segment in reversed(segments) if segment.series == series), None)
        if last and not len(table):
            last.sources += sources
            continue
        if last and (series == "states" or last.rows + len(table) <= SEGMENT_ROWS):
            table, sources = _joined(series, [_read(registry, last), table]), last.sources + sources
            segments.remove(last)
        name = f"{SNAPSHOT}/{series}-{secrets.token_hex(8)}.parquet"
        write_table(registry, name, table)
        segments.append(Segment(name, series, len(table), sources))


def _user_frames(events: pa.Table) -> Iterator[Part]:
    """Each user's events as one frame. They are sorted here, by column, into the order of a History."""
    (users, user_ids), (items, item_ids) = coded(events["user_id"]), coded(events["item_id"])
    (types, type_names), (ratings, values) = coded(events["type"]), coded(events["rating"])
    pairs, kinds = np.unique(types.astype(np.int64) * len(values) + ratings, return_inverse=True)
    pair_actions = [action_of(type_names[pair // len(values)], values[pair % len(values)]) for pair in pairs]
    ordered_actions = sorted(set(pair_actions), key=lambda action: entry_order((0, "", action)))
    places = {one: place for place, one in enumerate(ordered_actions)}
    actions = np.array([places[one] for one in pair_actions])[kinds]
    ties = np.argsort(np.argsort(item_ids))[items] * len(ordered_actions) + actions
    times = events["timestamp"].to_numpy()

    order = np.lexsort((ties, times, users))
    # An event may have been archived twice.
    repeated = (np.diff(users[order]) == 0) & (np.diff(times[order]) == 0) & (np.diff(ties[order]) == 0)
    order = order[~np.append(False, repeated)]
    # Of a user's ratings of an item, only the last counts.
    rated = np.flatnonzero(np.array(list(map(is_rating, ordered_actions)))[actions[order]])[::-1]
    _, last = np.unique(
        users[order[rated]].astype(np.int64) * len(item_ids) + items[order[rated]], return_index=True
    )
    order = np.delete(order, np.delete(rated, last))
    for start in range(0, len(order), _PART_ROWS):
        rows = order[start : start + _PART_ROWS]
        at, what = times[rows].tolist(), item_ids[items[rows]].tolist()
        how = np.array(ordered_actions, object)[actions[rows]].tolist()
        firsts = np.flatnonzero(np.diff(users[rows], prepend=-1))
        spans = pairwise([*firsts.tolist(), len(rows)])
        yield Part(
            [
                (digest(user_id), LiveUser(History(at[a:b], what[a:b], how[a:b])).frame())
                for user_id, (a, b) in zip(user_ids[users[rows[firsts]]], spans, strict=True)
            ]
        )


def _states(table: pa.Table) -> Iterator[Part]:
    for entries in to_entries(table):
        of_users = (entry for entry in entries if not isinstance(entry, ItemState))
        frames = [(digest(one.user_id), change.frame()) for one in of_users if (change := LiveUser.of(one))]
        yield Part(frames, [entry for entry in entries if isinstance(entry, ItemState)])


def newest(events: pa.Table, count: int) -> pa.Table:
    if len(events) <= count:
        return events
    received_at = events["received_at"].to_numpy()
    return events.filter(received_at >= np.partition(received_at, -count)[-count])


def feed(events: pa.Table) -> Iterator[Part]:
    users, user_ids = coded(events["user_id"])
    columns = [(users, np.array([digest(user_id) for user_id in user_ids], object))]
    columns += [coded(events[name]) for name in ("item_id", "type", "rating")]
    times = [events[name].to_numpy() for name in ("timestamp", "received_at")]
    order = np.argsort(times[1], kind="stable")
    for start in range(0, len(order), _PART_ROWS):
        rows = order[start : start + _PART_ROWS]
        fields = [values[codes[rows]].tolist() for codes, values in columns]
        yield Part(recent=list(map(RecentEvent, *fields, *(column[rows].tolist() for column in times))))


def _tables(registry: Registry, contents: Contents) -> Iterator[tuple[Series, pa.Table]]:
    for segment in contents.index.segments:
        yield segment.series, _read(registry, segment)
    for series, table, _ in _additions(registry, contents):
        yield series, table


def live_state(registry: Registry, contents: Contents, erasures: Erasures, feed_size: int) -> Iterator[Part]:
    """From the snapshot, and from the files that are newer than it."""
    recent: list[pa.Table] = []
    for series, whole in _tables(registry, contents):
        table = without_erased(whole, erasures)
        if series == "states":
            yield from _states(table)
        elif len(table):
            yield from _user_frames(table)
            recent = [newest(pa.concat_tables([*recent, table]), feed_size)]
    for events in recent:
        yield from feed(events)
