"""Two real engines, told of items and events as a worker would tell them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from math import inf
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from reelrank.bundle.tables import UserRecord
from reelrank.engine.engine import Engine
from reelrank.engine.query import QueryContext, query_context
from reelrank.events import action_of, enters_history
from reelrank.features.changes import ItemState, RecentEvent
from reelrank.features.history import Entry, History
from reelrank.features.schema import Schema, Values
from reelrank.store.records import digest
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.feedback import Types
from reelrank_training.encoding.records import feature_values
from reelrank_training.retrain.fingerprint import ADDED_AT


class Row(NamedTuple):
    user_id: str
    item_id: str
    timestamp: float | None
    rating: float | None
    order_id: str | None
    clicked: bool
    type: str
    context: Values


def rows_of(table: pa.Table, schema: Schema) -> list[Row]:
    """`table` is a `Dataset`'s interactions."""
    absent, types = [None] * len(table), Types.of(table, schema)
    columns = [table[name].to_pylist() if name in table.column_names else absent for name in Row._fields[:-2]]
    names = [types.names[code] for code in types.codes.tolist()]
    return list(
        map(Row._make, zip(*columns, names, feature_values(table, schema.on("context")), strict=True))
    )


class Contender:
    """One version, with the part of the store that holds users. Profiles come from the `newest` version."""

    def __init__(self, engine: Engine, newest: Engine) -> None:
        self.engine, self._newest = engine, newest
        self._records: dict[str, UserRecord] = {}
        self._unmerged: dict[str, list[Entry]] = defaultdict(list)

    def hear(self, rows: Iterable[Row]) -> None:
        # Just after the fit, so that the engine does not take them for rows that it was fitted on.
        arrival, events = self._newest.manifest.as_of + 1, []
        for user_id, item_id, time, rating, _, _, kind, _ in rows:
            if enters_history(kind):
                self._unmerged[user_id].append(
                    (arrival if time is None else time, item_id, action_of(kind, rating))
                )
            if time is not None:
                events.append(RecentEvent(digest(user_id), item_id, kind, rating, time, arrival))
        self.engine.observe(events)

    def _record(self, user_id: str) -> UserRecord:
        if (record := self._records.get(user_id)) is None:
            own, newest = (one.tables.user(user_id) or UserRecord() for one in (self.engine, self._newest))
            record = self._records[user_id] = replace(own, features=newest.features)
        if entries := self._unmerged.pop(user_id, None):
            record.history = record.history.merged(History.of(entries))
        return record

    def before(self, row: Row, answers: Collection[str]) -> QueryContext:
        """The request that could have come just before the row. Without a time, it lacks the `answers`."""
        record = self._record(row.user_id)
        if row.timestamp is not None:
            history = record.history.before(row.timestamp)
        else:
            entries = (entry for entry in record.history.entries() if entry[1] not in answers)
            history = History(*map(list, zip(*entries, strict=True)))
        return query_context(
            self.engine.layout,
            replace(record, history=history),
            None,
            row.context,
            row.timestamp,
            row.user_id,
        )


class Contenders:
    """The candidate and the active version, with one catalogue. New items are withheld until their time."""

    def __init__(self, candidate: Path, active: Path, dataset: Dataset) -> None:
        ours, theirs = Engine(candidate), Engine(active)
        self.pair = self.candidate, self.active = Contender(ours, ours), Contender(theirs, ours)
        changes, listed = _item_changes(ours, theirs), theirs.catalogue.positions
        theirs.catalogue.apply([one for one in changes if one.item_id in listed])
        new = [one for one in changes if one.item_id not in listed]
        ours.catalogue.apply([ItemState(one.received_at, one.item_id, withdrawn=True) for one in new])
        self._coming = sorted(_dated(new, dataset), key=lambda one: -one.received_at)

    def advance(self, rows: Sequence[Row] = (), until: float | None = None) -> None:
        """Both get the items that exist by then, and the rows."""
        due = []
        while self._coming and self._coming[-1].received_at <= (inf if until is None else until):
            due.append(self._coming.pop())
        for contender in self.pair:
            contender.engine.catalogue.apply(due)
            contender.hear(rows)


def _item_changes(candidate: Engine, active: Engine) -> list[ItemState]:
    def state(engine: Engine, item_id: str) -> ItemState | None:
        catalogue, now = engine.catalogue, candidate.manifest.as_of
        if (at := catalogue.positions.get(item_id)) is None:
            return None
        return ItemState(
            now, item_id, catalogue.titles[at], catalogue.features(at), bool(catalogue.withdrawn[at])
        )

    states = filter(None, (state(candidate, item_id) for item_id in candidate.catalogue.positions))
    return [one for one in states if one != state(active, one.item_id)]


def _dated(items: Sequence[ItemState], dataset: Dataset) -> list[ItemState]:
    """Each as of when it was added, or of its first row if that is earlier."""
    times = {one.item_id: one.received_at for one in items}
    wanted = pc.field("item_id").isin(pa.array(list(times), pa.string()))
    for table, name in ((dataset.items, ADDED_AT), (dataset.interactions, "timestamp")):
        if name in table.column_names:
            firsts = table.select(["item_id", name]).filter(wanted).drop_null().group_by("item_id")
            for one in firsts.aggregate([(name, "min")]).to_pylist():
                times[one["item_id"]] = min(times[one["item_id"]], one[f"{name}_min"])
    return [replace(one, received_at=times[one.item_id]) for one in items]
