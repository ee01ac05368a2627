"""The live state of a version. A fit's walk through the log and a worker's feed both come through here."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from reelrank import events
from reelrank.bundle.manifest import Manifest
from reelrank.bundle.recent import EVENT, Recent, Records, blank_pasts
from reelrank.digests import digest, user_key
from reelrank.engine.compiled import Doubles, Floats, Positions
from reelrank.engine.state.counts import trending_half_life, usual_likes
from reelrank.engine.state.event_set import EventSet
from reelrank.features.changes import RecentEvent

# An item that fewer users have met is untried.
FEW_CHANCES = 30
_MOST_UNLISTED = 50_000


class LiveState:
    """It is a function of the set of events: their order, and how often each comes, change nothing."""

    def __init__(self, manifest: Manifest, recent: Recent, position_of: Callable[[str], int | None]) -> None:
        self._manifest, self._position_of = manifest, position_of
        self._liking = events.likings(manifest.schema)
        self._crowds = set(map(digest, manifest.layout.crowds))
        self.pasts = np.array(recent.pasts)
        self.usual = usual_likes(recent.events)
        self._logged = recent
        self._erasures: Mapping[str, float] = {}
        self._ignored: Sequence[tuple[float, float]] = ()
        # Another worker's event can arrive before the change that adds its item.
        self._unlisted: deque[RecentEvent] = deque(maxlen=_MOST_UNLISTED)
        self.taken, self._shown = self._from_log(recent.events), self._from_log(recent.impressions)
        self.trending_half_life = trending_half_life(self.taken.tables.counts)

    def _from_log(self, logged: Records) -> EventSet:
        event_set = EventSet(self.pasts, self._manifest.as_of)
        event_set.add(logged, np.full(len(logged), self._manifest.as_of))
        event_set.pack()
        return event_set

    @property
    def revision(self) -> int:
        return self.taken.revision + self._shown.revision

    def observe_logged(self, logged: Records) -> None:
        self.taken.add(logged, np.full(len(logged), self._manifest.as_of))

    def _is_left_out(self, event: RecentEvent) -> bool:
        came, as_of, log_end = event.received_at, self._manifest.as_of, self._manifest.log_end
        is_in_log = came <= as_of and log_end is not None and event.timestamp <= log_end
        is_erased = came <= self._erasures.get(event.user, -np.inf)
        return is_in_log or is_erased or any(start <= came <= end for start, end in self._ignored)

    def observe(self, recent: Iterable[RecentEvent]) -> None:
        rows: dict[EventSet, list[tuple[object, ...]]] = {self.taken: [], self._shown: []}
        for event in recent:
            if self._is_left_out(event):
                continue
            if (position := self._position_of(event.item_id)) is None:
                self._unlisted.append(event)
                continue
            is_taken, time = events.enters_history(event.type), min(event.timestamp, event.received_at)
            liking = self._liking(events.action_of(event.type, event.rating)) if is_taken else 0
            # Each of a crowd's events is someone else's.
            key = user_key(f"{event.user} {time}" if event.user in self._crowds else event.user)
            row = key, time, position, liking, event.rating is not None, event.received_at
            rows[self.taken if is_taken else self._shown].append(row)
        for event_set, own in rows.items():
            if own:
                event_set.add(
                    np.array([row[:-1] for row in own], EVENT), np.array([r[-1] for r in own], float)
                )

    def forget(self, erasures: Mapping[str, float], ignored: Sequence[tuple[float, float]]) -> None:
        """Given all erasures, by user's digest, and all ignored periods. Their events then stay out."""
        if not set(self._ignored) <= set(map(tuple, ignored)):
            # A period is no longer ignored, so its logged events come back. The caller rereads the feed.
            taken, shown = self._from_log(self._logged.events), self._from_log(self._logged.impressions)
            taken.follow_on(self.taken)
            self.taken, self._shown, self._erasures, self._ignored = taken, shown, {}, ()
        news = {user_key(user): at for user, at in erasures.items() if self._erasures.get(user) != at}
        periods = [(start, end) for start, end in ignored]
        new_periods = np.array([one for one in periods if one not in self._ignored], float).reshape(-1, 2)
        self._erasures, self._ignored = dict(erasures), periods
        if news or len(new_periods):
            self.taken.remove(news, new_periods)
            self._shown.remove(news, new_periods)

    def list_items(self, positions: Positions, times: Doubles) -> None:
        """For items that are about to join the catalogue."""
        if (size := int(positions.max()) + 1) > len(self.pasts):
            self.pasts = np.append(self.pasts, blank_pasts(size + max(256, size // 8) - len(self.pasts)))
        self.pasts["added"][positions] = times
        self.taken.list_items(self.pasts, positions)
        self._shown.list_items(self.pasts, positions)

    def observe_unlisted(self) -> None:
        """Once items have joined the catalogue."""
        waiting, self._unlisted = self._unlisted, deque(maxlen=_MOST_UNLISTED)
        self.observe(waiting)

    def likes(self, positions: Positions | slice) -> Doubles:
        """The users who like each item, each by how much."""
        return np.asarray(self.taken.tables.counts["likes"][positions, 0].clip(0))

    def chances(self, positions: Positions | slice | int) -> Floats:
        """About how many users have met each item, on a list or by themselves."""
        takers, shown = (one.tables.items["length"][positions] for one in (self.taken, self._shown))
        return np.asarray(self.pasts["users"][positions] + np.maximum(takers, shown), np.float32)
