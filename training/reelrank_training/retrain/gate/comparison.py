"""Hold rows out, and put them to the candidate and the active version through the serving code."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from reelrank.bundle.tables import UserRecord
from reelrank.engine.engine import Engine
from reelrank.engine.query import Overrides, QueryContext, query_context
from reelrank.features.changes import ItemState
from reelrank.features.history import History
from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.evaluate.frozen import score, with_non_clicks
from reelrank_training.evaluate.metrics import Figures, RankOutcomes, RowOutcomes
from reelrank_training.retrain.fingerprint import row_hashes
from reelrank_training.retrain.training_data import TrainingData

SHARE = 1 / 3
MIN_ROWS, MAX_ROWS = 30, 20_000
MAX_RANKED_USERS = 2000


def held_out(interactions: pa.Table, new: Flags, salt: int) -> Flags:
    """None of the rows, if they would be too few to judge by.

    They are drawn from the whole period, since a flood may lie anywhere in it, and by (user, item), since
    a click gives away the rating that follows it.
    """
    pairs = interactions.select(["user_id", "item_id"]).filter(new)
    draws = row_hashes(pairs.append_column("salt", pa.repeat(salt, len(pairs)))) / 2.0**64
    held = np.zeros(len(new), bool)
    held[new] = draws < min(SHARE, MAX_ROWS / max(len(pairs), 1))
    return held if held.sum() >= MIN_ROWS else np.zeros_like(held)


class CaughtUp(Engine):
    """An older version as it serves today: with the histories, profiles and items that a newer one has."""

    def __init__(self, directory: Path, newer: Engine) -> None:
        super().__init__(directory)
        self._newer = newer
        ours, theirs = self.catalogue, newer.catalogue
        states = []
        for item_id, at in theirs.positions.items():
            own, features = ours.positions.get(item_id), theirs.features(at)
            withdrawn = bool(theirs.withdrawn[at])
            if own is None or (ours.features(own), ours.withdrawn[own]) != (features, withdrawn):
                states.append(ItemState(0, item_id, item_id, features, withdrawn))
        ours.apply(states)

    def stored_context(
        self,
        user_id: str | None,
        context: Overrides | None = None,
        timestamp: float | None = None,
        since: History | None = None,
    ) -> QueryContext:
        if user_id is None:
            return super().stored_context(None, context, timestamp)
        own, current = (engine.tables.user(user_id) or UserRecord() for engine in (self, self._newer))
        history = current.history.merged(since or History())
        return query_context(
            self.layout, replace(current, index=own.index, history=history), None, context, timestamp
        )


@dataclass(frozen=True)
class Comparison:
    """The arrays have an entry per row. `rankings` are by contender, and line up user for user."""

    users: Ints
    received_at: Floats
    # Whether a row's label is of the kind that the sources have, and the model is calibrated for.
    familiar: Flags
    candidate: RowOutcomes
    active: RowOutcomes
    rankings: dict[str, RankOutcomes]

    def figures(self) -> dict[str, Figures]:
        clicks = {"candidate": self.candidate.figures(), "active": self.active.figures()}
        return {name: clicks.get(name, {}) | ranking.figures() for name, ranking in self.rankings.items()}


def compare(candidate: Engine, active: Engine, held: TrainingData, seed: int) -> Comparison:
    rng = np.random.default_rng(seed)
    rows, received_at, feedback = held.dataset.interactions, held.received_at, candidate.schema.feedback
    # Users can only answer what they were shown, so such clicks would favour whichever version showed it.
    unprompted = rows.take(rng.permutation(np.flatnonzero(~held.prompted)))
    ours, theirs = (score(engine, unprompted, MAX_RANKED_USERS) for engine in (candidate, active))

    familiar = ~np.isnan(np.asarray(rows["rating"])) if feedback == "rating" else np.ones(len(rows), bool)
    if feedback == "positive":
        clicked = np.asarray(rows["clicked"])
        rows = with_non_clicks(active, rows, rng)
        received_at = np.append(received_at, received_at[clicked])
        familiar = np.append(clicked, clicked[clicked])
    return Comparison(
        users=np.asarray(rows["user_id"].combine_chunks().dictionary_encode().indices),
        received_at=received_at,
        familiar=familiar,
        candidate=score(candidate, rows, max_users=0).rows,
        active=score(active, rows, max_users=0).rows,
        rankings={"candidate": ours.ranking, "active": theirs.ranking, "most_liked": ours.most_liked},
    )
