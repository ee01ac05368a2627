"""Hold rows out, and put them to the candidate and the active version through the serving code."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from reelrank.bundle.tables import UserRecord
from reelrank.engine.engine import Engine
from reelrank.engine.query import Overrides, QueryContext, query_context
from reelrank.features.changes import ItemState
from reelrank.features.history import History
from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.data.feedback import labelled_rows
from reelrank_training.evaluate import live
from reelrank_training.evaluate.frozen import has_repeats, score, with_non_clicks
from reelrank_training.evaluate.metrics import Figures, RankOutcomes, RowOutcomes
from reelrank_training.retrain.fingerprint import row_hashes
from reelrank_training.retrain.training_data import TrainingData

SHARE = 1 / 3
# Of the new rows, for the replay in live time.
LATEST_SHARE, MAX_LATEST, MAX_MOMENTS = 0.1, 10_000, 1000
# Older ones would hardly change the items' recent counts.
_CAUGHT_UP_ROWS = 200_000
MIN_ROWS, MAX_ROWS = 30, 20_000
MAX_RANKED_USERS = 2000
# One user has at most this share of the rows that are judged, or this many.
USERS_SHARE, USERS_ROWS = 0.01, 10
OLDER_USERS, OLDER_ROWS_EACH = 1000, 3


def held_out(interactions: pa.Table, new: Flags, salt: int) -> Flags:
    """None of the rows, if they would be too few to judge by.

    They are drawn from the whole period, since a flood may lie anywhere in it, and by (user, item), since
    a click gives away the rating that follows it.
    """
    pairs = interactions.select(["user_id", "item_id"]).filter(new)
    draws = _draws(pairs.append_column("salt", pa.repeat(salt, len(pairs))), "user_id", "item_id", "salt")
    held = np.zeros(len(new), bool)
    held[new] = draws < min(SHARE, MAX_ROWS / max(len(pairs), 1))
    return held if held.sum() >= MIN_ROWS else np.zeros_like(held)


def latest(data: TrainingData, new: Flags) -> Flags:
    """The end of the new rows. No fit may see it, or a replay in live time would know its own future."""
    rows = data.dataset.interactions
    times = np.asarray(rows["timestamp"]) if "timestamp" in rows.column_names else np.full(len(new), np.nan)
    timed = new & ~np.isnan(times)
    count = min(int(LATEST_SHARE * timed.sum()), MAX_LATEST)
    end = timed & (times > np.sort(times[timed])[-count - 1]) if count else np.zeros_like(new)
    return end if capped(data, end & ~data.prompted).any() else np.zeros_like(new)


def _draws(rows: pa.Table, *columns: str) -> Floats:
    """From 0 to 1, and the same in every run."""
    return row_hashes(rows.select(columns)) / 2.0**64


def _user_numbers(rows: pa.Table) -> Ints:
    return np.asarray(rows["user_id"].combine_chunks().dictionary_encode().indices)


def _first_of_each_user(rows: pa.Table, count: int) -> Flags:
    users = _user_numbers(rows)
    order = np.lexsort((_draws(rows, "user_id", "item_id"), users))
    kept = np.zeros(len(rows), bool)
    kept[order] = np.arange(len(rows)) - np.searchsorted(users[order], users[order]) < count
    return kept


def within_cap(rows: pa.Table) -> Flags:
    # By the rows that there would be without the heaviest users, or a flood would raise its own cap.
    sizes = np.bincount(_user_numbers(rows))
    usual = np.minimum(sizes, max(USERS_ROWS, USERS_SHARE * len(rows))).sum()
    return _first_of_each_user(rows, max(USERS_ROWS, int(USERS_SHARE * usual)))


def capped(data: TrainingData, held: Flags) -> Flags:
    """The held-out rows without the excess of any user, who could otherwise decide the verdict alone."""
    rows, kept = data.dataset.interactions, np.zeros_like(held)
    labelled = labelled_rows(rows, data.dataset.schema)
    # Apart, so that a user's impressions do not crowd out their ratings.
    for part in (held & labelled, held & ~labelled):
        if part.any():
            kept[part] = within_cap(rows.filter(part))
    return kept if kept.sum() >= MIN_ROWS else np.zeros_like(held)


def older_sample(data: TrainingData, new: Flags) -> Flags:
    """A few rows of each of some users, the same from run to run. Prompted rows are a last resort."""
    interactions = data.dataset.interactions
    kept = ~new & labelled_rows(interactions, data.dataset.schema)
    if (kept & ~data.prompted).sum() >= MIN_ROWS:
        kept &= ~data.prompted
    users = pa.table({"user_id": pc.unique(interactions["user_id"].filter(kept))})
    chosen = users["user_id"].take(np.argsort(_draws(users, "user_id"))[:OLDER_USERS]).combine_chunks()
    kept &= np.asarray(pc.is_in(interactions["user_id"], value_set=chosen))
    kept[kept.copy()] = _first_of_each_user(interactions.filter(kept), OLDER_ROWS_EACH)
    return kept


class Contender(Engine):
    """A version as it would serve today: once caught up, with the candidate's users, items and counts.

    The histories lack the `hidden` rows, so that these can be asked about, and as of their own time: today's
    trends would count against the version that follows them best.
    """

    def __init__(self, directory: Path, hidden: pa.Table) -> None:
        super().__init__(directory)
        self._current: Engine = self
        self._hidden: dict[str, set[str]] = defaultdict(set)
        self._asked_at: dict[str, float] = {}
        for row in hidden.to_pylist():
            user_id, time = row["user_id"], row.get("timestamp")
            self._hidden[user_id].add(row["item_id"])
            if time is not None:
                self._asked_at[user_id] = max(time, self._asked_at.get(user_id, time))

    def catch_up(self, candidate: Engine, newer: pa.Table) -> None:
        """`newer` are the rows that only the candidate has trained on."""
        self._current = candidate
        ours, theirs = self.catalogue, candidate.catalogue
        states = []
        for item_id, at in theirs.positions.items():
            own, features = ours.positions.get(item_id), theirs.features(at)
            withdrawn = bool(theirs.withdrawn[at])
            if own is None or (ours.features(own), ours.withdrawn[own]) != (features, withdrawn):
                states.append(ItemState(0, item_id, item_id, features, withdrawn))
        ours.apply(states)
        if "timestamp" in newer.column_names:
            timed = newer.filter(newer["timestamp"].is_valid())
            self.observe(live.recent_events(timed[-_CAUGHT_UP_ROWS:], self.schema))

    def stored_context(
        self,
        user_id: str | None,
        context: Overrides | None = None,
        timestamp: float | None = None,
        since: History | None = None,
    ) -> QueryContext:
        if user_id is None:
            return super().stored_context(None, context, timestamp)
        own, current = (engine.tables.user(user_id) or UserRecord() for engine in (self, self._current))
        known = (entry for entry in current.history.entries() if entry[1] not in self._hidden[user_id])
        timestamp = self._asked_at.get(user_id, timestamp)
        history = History.of(known).merged(since or History())
        return query_context(
            self.layout, replace(current, index=own.index, history=history), None, context, timestamp
        )


@dataclass(frozen=True)
class Comparison:
    """The arrays have an entry per row. `rankings` are by contender, and line up user for user."""

    users: Ints
    received_at: Floats
    # Whether a row's label is of the kind that `probability` is the chance of.
    familiar: Flags
    candidate: RowOutcomes
    active: RowOutcomes
    rankings: dict[str, RankOutcomes]
    # How many rows the candidate was fitted on.
    fitted_rows: float = np.inf
    # A version fitted without a log gives every row 0.5, which is calibrated and of no use.
    active_predicts: bool = True

    def figures(self) -> dict[str, Figures]:
        kept = self.familiar if self.familiar.any() else ~self.familiar
        clicks = {
            "candidate": self.candidate.where(kept).figures(),
            "active": self.active.where(kept).figures(),
        }
        return {name: clicks.get(name, {}) | ranking.figures() for name, ranking in self.rankings.items()}


def compare(candidate: Engine, active: Engine, held: TrainingData, seed: int) -> Comparison:
    rng = np.random.default_rng(seed)
    rows, received_at, feedback = held.dataset.interactions, held.received_at, candidate.schema.feedback
    # Users can only answer what they were shown, so such clicks would favour whichever version showed it.
    unprompted = rows.take(rng.permutation(np.flatnonzero(~held.prompted)))
    repeats = has_repeats(candidate, unprompted)
    ours, theirs = (score(engine, unprompted, MAX_RANKED_USERS, repeats) for engine in (candidate, active))

    familiar = labelled_rows(rows, candidate.schema)
    if feedback == "positive":
        # Against random items, a click on a list is best predicted by the version that made the list.
        familiar = familiar & ~held.prompted
        clicked = np.asarray(rows["clicked"])
        rows = with_non_clicks(active, rows, rng)
        received_at = np.append(received_at, received_at[clicked])
        familiar = np.append(familiar, familiar[clicked])
    return Comparison(
        users=_user_numbers(rows),
        received_at=received_at,
        familiar=familiar,
        candidate=score(candidate, rows, max_users=0).rows,
        active=score(active, rows, max_users=0).rows,
        rankings={"candidate": ours.ranking, "active": theirs.ranking, "most_liked": ours.most_liked},
        fitted_rows=candidate.manifest.counts["rows"],
        active_predicts=active.manifest.counts["rows"] > 0,
    )


class LiveComparison(NamedTuple):
    """`users` has an entry per moment, and the `rankings` line up with it."""

    users: Ints
    rankings: dict[str, RankOutcomes]


def compare_live(candidate: Engine, active: Engine, rows: pa.Table) -> LiveComparison | None:
    """This moves both engines on in time. None if nobody liked anything."""
    if not pc.any(rows["clicked"]).as_py():
        return None
    repeats = has_repeats(candidate, rows)
    ours, theirs = (live.replay(engine, rows, repeats, MAX_MOMENTS) for engine in (candidate, active))
    rankings = {"candidate": ours.rankings["model"], "active": theirs.rankings["model"]}
    return LiveComparison(np.unique(ours.users, return_inverse=True)[1], rankings)
