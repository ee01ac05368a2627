"""The way of a ranking: request -> sources -> one pool -> features -> ranker. The rules follow in `ranking`.

Each step runs for a whole batch before the next begins, so that the batch shares each run of a graph.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from reelrank.engine.click import RUN, log_sigmoid
from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.features.models import CLICK
from reelrank.engine.lookalikes import LOOKALIKES
from reelrank.engine.pool import Pool
from reelrank.engine.request import Request
from reelrank.engine.scoring import Scoring, scoring_for


class Scored(NamedTuple):
    """A pool, with a row for each of its items."""

    pool: Pool
    features: Floats
    logits: Floats
    scores: Floats
    # The part of the scores that new items have from their lookalikes.
    borrowed: Floats | None = None


def features_of(
    scoring: Scoring, requests: Sequence[Request], lists: Sequence[Positions]
) -> tuple[Floats, Floats, list[slice]]:
    """One matrix for all the lists, the click model's logit for each row, and each list's rows."""
    runs = [-(-len(positions) // RUN) for positions in lists]
    starts = [RUN * start for start in accumulate(runs, initial=0)]
    spans = [slice(start, start + len(own)) for start, own in zip(starts, lists, strict=False)]
    padded, rows = np.zeros(starts[-1], np.int64), np.zeros((starts[-1], len(scoring.names)), np.float32)
    for request, positions, span in zip(requests, lists, spans, strict=True):
        padded[span] = positions
        scoring.fill(request, positions, rows[span])
    vectors, hidden = np.array([one.vector for one in requests]), np.array([one.hidden for one in requests])
    logits = requests[0].engine.click.logits(vectors, hidden, np.arange(len(runs)).repeat(runs), padded)
    if CLICK in scoring.names:
        rows[:, scoring.names.index(CLICK)] = log_sigmoid(logits)
    return rows, logits, spans


class _Help(NamedTuple):
    """For some of a pool's places: the items' lookalikes, and how far towards their score each is lifted."""

    places: Positions
    lookalikes: Positions
    shares: Floats

    @classmethod
    def of(cls, request: Request, positions: Positions) -> "_Help | None":
        lookalikes = request.engine.lookalikes
        if not len((helped := lookalikes.helped).positions) or request.options.purpose not in (
            "next",
            "basket",
        ):
            return None
        rows = helped.positions.searchsorted(positions)
        if not len(places := np.flatnonzero(helped.positions.take(rows, mode="clip") == positions)):
            return None
        helped = helped.take(rows[places])
        return cls(
            places, helped.lookalikes.ravel(), lookalikes.shares(helped, request.now).astype(np.float32)
        )

    def borrowed(self, own: Floats, theirs: Floats) -> Floats:
        targets = theirs.reshape(-1, LOOKALIKES).mean(axis=1)
        # The nth best has an nth of the odds, or a batch of new items would fill every list.
        targets -= np.log1p((-targets - 9 * self.shares).argsort().argsort(), dtype=np.float32)
        borrowed = np.zeros_like(own)
        borrowed[self.places] = self.shares * (targets - own[self.places]).clip(0)
        return borrowed


def scored(requests: Sequence[Request], pools: Sequence[Pool]) -> list[Scored]:
    """For requests of one purpose. Boosts are not yet in the scores."""
    scoring = scoring_for(requests[0].engine, requests[0].options.purpose)
    helps = [_Help.of(request, pool.positions) for request, pool in zip(requests, pools, strict=True)]
    lists = [
        np.append(pool.positions, one.lookalikes) if one else pool.positions
        for pool, one in zip(pools, helps, strict=True)
    ]
    rows, logits, spans = features_of(scoring, requests, lists)
    scores, found = scoring.scores(rows), []
    for pool, given, span in zip(pools, helps, spans, strict=True):
        own = slice(span.start, span.start + len(pool.positions))
        borrowed = given.borrowed(scores[own], scores[own.stop : span.stop]) if given else None
        found.append(
            Scored(
                pool,
                rows[own],
                logits[own],
                scores[own] if borrowed is None else scores[own] + borrowed,
                borrowed,
            )
        )
    return found
