"""The way of a ranking: request -> sources -> one pool -> features -> ranker. The rules follow in `ranking`.

Each step runs for a whole batch before the next begins, so that the batch shares each run of a graph.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from reelrank.engine.click import RUN, log_sigmoid
from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.features.base import Lists
from reelrank.engine.features.models import CLICK
from reelrank.engine.lookalikes import borrowed, with_lookalikes
from reelrank.engine.pool import Pool
from reelrank.engine.request import Request
from reelrank.engine.scoring import Scoring, scoring_for

_NONE = np.empty((0, 2), np.int64)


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
    items, rows = np.zeros(starts[-1], np.int64), np.zeros((starts[-1], len(scoring.names)), np.float32)
    for positions, span in zip(lists, spans, strict=True):
        items[span] = positions
    batch, table = (
        requests[0].batch,
        np.array([(one.row, s.start, s.stop) for one, s in zip(requests, spans, strict=True)]),
    )
    scoring.fill(Lists(batch, requests, table, items, rows))
    logits = batch.engine.click.logits(batch.vectors, batch.hidden, table[:, 0].repeat(runs), items)
    if CLICK in scoring.names:
        rows[:, scoring.names.index(CLICK)] = log_sigmoid(logits)
    return rows, logits, spans


def scored(requests: Sequence[Request], pools: Sequence[Pool]) -> list[Scored]:
    """For requests of one batch and one purpose. Boosts are not yet in the scores."""
    engine, purpose = requests[0].engine, requests[0].options.purpose
    scoring, is_personal = scoring_for(engine, purpose), purpose in ("next", "basket")
    helps = [engine.lookalikes.at(request.now) if is_personal else None for request in requests]
    lists = [
        with_lookalikes(given, pool.positions) if given else (pool.positions, _NONE)
        for given, pool in zip(helps, pools, strict=True)
    ]
    rows, logits, spans = features_of(scoring, requests, [positions for positions, _ in lists])
    scores, found = scoring.scores(rows), []
    for pool, given, (_, helped), span in zip(pools, helps, lists, spans, strict=True):
        own = slice(span.start, span.start + len(pool.positions))
        gains = borrowed(given.shares, helped, scores[span]) if given and len(helped) else None
        found.append(
            Scored(pool, rows[own], logits[own], scores[own] if gains is None else scores[own] + gains, gains)
        )
    return found
