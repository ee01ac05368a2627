"""What each item has had of late: likes at several half-lives, chances, and when it first appeared.

They start from the log and follow live events. A user counts once for an item, by their latest like, so
events may come twice and in any order, and one loud user makes no trend.
"""

from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reelrank import events
from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.engine.graphs import Floats, Positions
from reelrank.features.changes import RecentEvent

Times = NDArray[np.float64]

HOUR, DAY = 3600, 86_400
# The blend learns a weight for each, and so which of them suit a log.
HALF_LIVES = {"1h": HOUR, "6h": 6 * HOUR, "1d": DAY, "4d": 4 * DAY, "16d": 16 * DAY, "64d": 64 * DAY}
# With fewer events than this, little is known of an item.
FEW_CHANCES = 30
RECORD = np.dtype([("likes", "f4", len(HALF_LIVES)), ("as_of", "f8"), ("born", "f8"), ("chances", "f4")])
NEVER = 1e12
_RATES = np.array([1 / seconds for seconds in HALF_LIVES.values()], np.float32)
_LEADERS = 128
# As many as the store's feed holds.
_REMEMBERED = 500_000


def decay(seconds: Times, rates: Floats = _RATES) -> Floats:
    """[..., rates]. It also falls towards the past, so that a request for then does not see today."""
    # Smaller powers give subnormal numbers, which are slow.
    halvings = np.minimum(np.abs(seconds, dtype=np.float32)[..., None] * rates, np.float32(60))
    result: Floats = np.exp2(-halvings)
    return result


def blank(size: int) -> NDArray[np.void]:
    records = np.zeros(size, RECORD)
    records["born"] = NEVER
    return records


def add_likes(records: NDArray[np.void], items: Positions, times: Times, strengths: Floats) -> None:
    """A strength below 0 takes a like back."""
    touched, places = np.unique(items, return_inverse=True)
    as_of = records["as_of"][touched]
    np.maximum.at(as_of, places, times)
    likes = records["likes"][touched] * decay(as_of - records["as_of"][touched])
    np.add.at(likes, places, strengths[:, None] * decay(as_of[places] - times))
    records["likes"][touched], records["as_of"][touched] = np.maximum(likes, 0), as_of


def add_chances(records: NDArray[np.void], items: Positions, times: Times) -> None:
    np.add.at(records["chances"], items, np.float32(1))
    np.minimum.at(records["born"], items, times)


class _Like(NamedTuple):
    time: float
    strength: float


class Counts:
    """A record per catalogue position. One thread changes them while others read."""

    def __init__(
        self, directory: Path, manifest: Manifest, size: int, locate: Callable[[str], int | None]
    ) -> None:
        self._manifest, self._locate = manifest, locate
        self.fitted = (directory / files.ITEM_COUNTS).exists()
        self.records = files.read_array(directory, files.ITEM_COUNTS) if self.fitted else blank(size)
        # Per item, the users who have had any event with it.
        self.chances: Floats = np.asarray(self.records["chances"])
        # By the hash of a user and an item.
        self._likes: dict[int, _Like] = {}
        # Another worker's event can arrive before the change that adds its item.
        self._unlisted: dict[str, list[RecentEvent]] = {}
        # It rises after each change of the records.
        self.changes = 0
        self.leaders = self._leading(np.flatnonzero(self.records["born"] < NEVER))

    def recent_likes(self, positions: Positions | slice, now: float) -> Floats:
        """[..., half-lives]."""
        records = self.records[positions]
        likes: Floats = records["likes"] * decay(now - records["as_of"])
        return likes

    def _leading(self, positions: Positions) -> Positions:
        """The most liked at any half-life, and the newest. Time alone does not change their order."""
        if len(positions) <= _LEADERS:
            return positions
        records = self.records[positions]
        halvings = np.log2(records["likes"] + np.float32(1e-20)) + records["as_of"][:, None] * _RATES
        keys = np.column_stack([halvings, records["born"] % NEVER])
        return positions[np.unique(keys.argpartition(-_LEADERS, axis=0)[-_LEADERS:])]

    def add_items(self, positions: Positions, item_ids: Iterable[str], times: Times) -> None:
        """For items that join the catalogue."""
        if (size := int(positions.max()) + 1) > len(self.records):
            self.records = np.append(self.records, blank(size + size // 8 - len(self.records)))
            self.chances = np.asarray(self.records["chances"])
        self.records["born"][positions] = times
        self.leaders = self._leading(np.union1d(self.leaders, positions))
        self.changes += 1
        self._count(
            (position, event)
            for position, item_id in zip(positions.tolist(), item_ids, strict=True)
            for event in self._unlisted.pop(item_id, ())
        )

    def observe(self, recent: Iterable[RecentEvent]) -> None:
        """Events from before the fit, and from within its log's period, are taken to be in that log."""
        as_of, log_end, listed = self._manifest.as_of, self._manifest.log_end, []
        for event in recent:
            if event.received_at <= as_of and log_end is not None and event.timestamp <= log_end:
                continue
            if (position := self._locate(event.item_id)) is not None:
                listed.append((position, event))
            elif len(self._unlisted) < 1000 and len(self._unlisted.setdefault(event.item_id, [])) < 100:
                self._unlisted[event.item_id].append(event)
        self._count(listed)

    def _count(self, recent: Iterable[tuple[int, RecentEvent]]) -> None:
        likes: list[tuple[int, float, float]] = []
        chances: list[tuple[int, float]] = []
        for position, event in recent:
            key, time = hash((event.user, position)), min(event.timestamp, event.received_at)
            before = self._likes.pop(key, None)
            after = self._likes[key] = self._updated(before, event, time)
            if before is None:
                chances.append((position, time))
            if before != after:
                likes += [
                    (position, *after),
                    *([(position, before.time, -before.strength)] if before else []),
                ]
        if chances:
            items, times = map(np.array, zip(*chances, strict=True))
            add_chances(self.records, items, times)
        if likes:
            items, times, strengths = map(np.array, zip(*likes, strict=True))
            add_likes(self.records, items, times, strengths.astype(np.float32))
            joining = set(items.tolist()).difference(self.leaders.tolist())
            self.leaders = np.append(self.leaders, np.fromiter(joining, np.int64, len(joining)))
            if len(self.leaders) > 8 * _LEADERS:
                self.leaders = self._leading(self.leaders)
        self.changes += bool(chances or likes)
        if len(self._likes) > _REMEMBERED * 1.1:
            self._likes = dict(islice(self._likes.items(), len(self._likes) - _REMEMBERED, None))

    def _updated(self, before: _Like | None, event: RecentEvent, time: float) -> _Like:
        if not events.enters_history(event.type):
            return before or _Like(0, 0)
        liking = events.liking(self._manifest.schema, events.action_of(event.type, event.rating))
        if before is None or (time >= before.time and (event.rating is not None or liking < 0)):
            return _Like(time, max(liking, 0))
        # A view after a purchase takes nothing back.
        return _Like(time, max(liking, before.strength)) if time >= before.time else before
