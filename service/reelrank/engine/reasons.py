"""Which of a user's own items pulled a ranked item up most."""

import numpy as np
from msgspec import Struct

from reelrank.engine.blend import Scorer
from reelrank.engine.engine import Engine
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.model import Query
from reelrank.engine.query import QueryContext
from reelrank.features.encoder import Vocabulary
from reelrank.features.history import History

# Smaller differences are float32 rounding.
_LEAST_LIFT = 1e-4


class Reason(Struct, gc=False):
    """Without this item in the history, the ranked item's score would be `lift` lower."""

    item_id: str
    title: str | None
    rating: float | None
    lift: float


def reasons(
    engine: Engine,
    situation: QueryContext,
    vocabulary: Vocabulary | None,
    positions: Positions,
    scores: Floats,
) -> list[Reason | None]:
    """Score again with each item of the history window left out. A withdrawn one is never named."""
    catalogue = engine.catalogue
    entries = situation.history.entries()
    recent = entries[max(0, len(entries) - engine.layout.history_length) :]
    suspects = [
        (item_id, at, rating)
        for item_id, rating in {item_id: rating for _, item_id, rating in recent}.items()
        if (at := catalogue.offered(item_id)) is not None
    ]
    if not suspects:
        return [None] * len(positions)

    def query_without(item_id: str) -> Query:
        kept = [entry for entry in entries if entry[1] != item_id]
        history = History.of(kept[max(0, len(kept) - engine.layout.history_length) :])
        return engine.query(situation._replace(history=history), vocabulary)

    scorer = Scorer(engine, [query_without(item_id) for item_id, _, _ in suspects])
    rows, lines = np.arange(len(suspects)), np.tile(positions, (len(suspects), 1))
    lifts = scores - scorer.blended(scorer.choice(rows, lines), scorer.logits(rows, lines))
    found: list[Reason | None] = []
    for strongest, lift in zip(lifts.argmax(axis=0).tolist(), lifts.max(axis=0).tolist(), strict=True):
        item_id, at, rating = suspects[strongest]
        found.append(Reason(item_id, catalogue.titles[at], rating, lift) if lift > _LEAST_LIFT else None)
    return found
