"""Walk the log in time order through the serving code, and note what the ranker would have been asked.

Before a moment at which a user liked something, the live state holds just the events before it. The trained
models have seen the training rows, so their scores are hidden until the held-out end.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from reelrank.bundle.recent import Recent
from reelrank.engine.engine import Engine
from reelrank.engine.features import PRIORS
from reelrank.engine.features.models import MODELS
from reelrank.engine.pipeline import features_of
from reelrank.engine.pool import Nominees, pools_of
from reelrank.engine.request import Request, requests_of
from reelrank.engine.scope import Scope
from reelrank.engine.scoring import Scoring
from reelrank.engine.sources import COUNTED
from reelrank.engine.sources.models import taste
from reelrank.engine.state.counts import usual_likes
from reelrank.engine.state.live import LiveState
from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.log import LEAST_UNPROMPTED
from reelrank_training.encoding.split import Split
from reelrank_training.evaluate.metrics import TOP
from reelrank_training.train.questions import Questions
from reelrank_training.train.statistics import in_time_order, recent

# From the held-out end and from before it. The log's first fifth has too little behind it.
HELD_OUT_MOMENTS, EARLIER_MOMENTS, _FIRST_SHARE = 5000, 7000, 0.2
MOST_NEWCOMERS = 1000
# A larger pool's other items are sampled, which bounds the memory.
POOL_ROWS, _RANDOM_ITEMS = 128, 12
_BEST_GAINS = (1 / np.log2(2 + np.arange(TOP))).cumsum()
_MODEL_COLUMNS = [list(PRIORS).index(name) for name in MODELS.priors]


class Choices(NamedTuple):
    """A line for each request whose pool held something that the user went on to like."""

    # [requests, items, features], in half precision.
    features: Floats
    # What each item is worth to NDCG.
    gains: Floats
    # The log of how many of the pool's items each one stands for. It is very low for padding.
    log_counts: Floats
    times: Floats
    users: Ints
    has_models: Flags

    def where(self, kept: Flags | Ints) -> "Choices":
        return Choices._make(array[kept] for array in self)


def worths(corpus: Corpus, likes: Ints) -> Floats:
    """By log row. A like on a list would teach the ranker to repeat it, so it counts if others are few."""
    log, found = corpus.log, np.zeros(len(corpus.log))
    unprompted = log.unprompted(likes)
    if len(unprompted) < LEAST_UNPROMPTED:
        found[likes] = log.place_weights(likes)
    found[unprompted] = 1
    return found


def _spread(values: Ints, most: int) -> Ints:
    return values if len(values) <= most else values[np.arange(most) * len(values) // most]


class _Walk:
    def __init__(self, engine: Engine, corpus: Corpus, split: Split, rng: np.random.Generator) -> None:
        self._engine, self._corpus, self._rng, log = engine, corpus, rng, corpus.log
        everything = np.arange(len(log))
        self._recent = recent(corpus, everything)
        self._rows = in_time_order(corpus, everything)[-len(self._recent.events) :]
        self._is_held_out = np.zeros(len(log), bool)
        self._is_held_out[split.validation if split.later is None else split.later] = True
        # An import of everything at one time is no basket.
        self._moment_of = everything if log.shuffled_ties else corpus.baskets
        late = self._rows[int(_FIRST_SHARE * len(self._rows)) :]
        likes = late[log.clicked[late]]
        is_held_out = self._is_held_out[likes]
        self._worths = worths(corpus, likes[is_held_out]) + worths(corpus, likes[~is_held_out])
        self.places = self._moments()

    def _moments(self) -> Ints:
        """The places, in time order, of the first rows of those that are asked about."""
        is_wanted = np.bincount(self._moment_of, self._worths, len(self._worths)) > 0
        moments, firsts = np.unique(self._moment_of[self._rows], return_index=True)
        places = np.sort(firsts[is_wanted[moments]])
        is_held_out = self._is_held_out[self._rows[places]]
        held_out = _spread(places[is_held_out], HELD_OUT_MOMENTS)
        count = HELD_OUT_MOMENTS + EARLIER_MOMENTS - len(held_out)
        return np.union1d(held_out, _spread(places[~is_held_out][-4 * count :], count))

    def _at_random(self, requests: Sequence[Request], scope: Scope) -> Iterator[Nominees]:
        """A caller's candidates may be any items, so the ranker must also know what no source would give."""
        positions = self._rng.integers(len(scope.allowed), size=_RANDOM_ITEMS)
        yield Nominees(positions, np.ones((_RANDOM_ITEMS, 1), np.float32), (_RANDOM_ITEMS,))

    def pools(self, interactions: pa.Table) -> Iterator[tuple[Floats, Floats, int]]:
        """For each request that has an answer in its pool: the features, the gains and its last row."""
        engine, catalogue, (events, _, pasts) = self._engine, self._engine.catalogue, self._recent
        catalogue.state = LiveState(
            engine.manifest, Recent(events[:0], events[:0], pasts), catalogue.positions.get
        )
        catalogue.state.usual, scoring, observed = usual_likes(events), Scoring(engine, PRIORS), 0
        questions = Questions(
            engine, self._corpus, interactions, self._moment_of, self._worths, len(self.places)
        )
        newcomers = np.flatnonzero(np.isin(self._rows, questions.newcomers()))[-MOST_NEWCOMERS:]
        places = np.union1d(self.places, newcomers[newcomers > _FIRST_SHARE * len(self._rows)])
        for place, row in zip(places.tolist(), self._rows[places].tolist(), strict=True):
            catalogue.state.observe_logged(events[observed:place])
            observed, is_held_out = place, self._is_held_out[row]
            asked = list(questions.at(row, is_held_out, self._rng))
            for question, request in zip(asked, requests_of(engine, [one[:2] for one in asked]), strict=True):
                sources = (*COUNTED, self._at_random, taste) if is_held_out else (*COUNTED, self._at_random)
                positions = pools_of([request], sources)[0].positions
                gains = np.array([question.likes.get(item, 0) for item in positions.tolist()])
                if gains.any() and not gains.all():
                    features = features_of(scoring, [request], [positions])[0][: len(positions)]
                    features[:, _MODEL_COLUMNS] *= is_held_out
                    yield (
                        features,
                        gains / _BEST_GAINS[min(TOP, len(question.likes)) - 1],
                        question.last_row or row,
                    )


def choices(
    engine: Engine, corpus: Corpus, split: Split, interactions: pa.Table, rng: np.random.Generator
) -> Choices:
    """`engine` has not seen the held-out rows. The walk replaces its live state."""
    walk, rows = _Walk(engine, corpus, split, rng), list[int]()
    # For the most requests that there can be. Only the pages that are written to take memory.
    gains, log_counts = np.zeros((2, 6 * (len(walk.places) + MOST_NEWCOMERS), POOL_ROWS), np.float32)
    features = np.zeros((*gains.shape, len(PRIORS)), np.float16)
    for at, (own_features, own_gains, row) in enumerate(walk.pools(interactions)):
        liked, others = np.flatnonzero(own_gains)[: POOL_ROWS // 2], np.flatnonzero(own_gains == 0)
        sampled = rng.permutation(others)[: POOL_ROWS - len(liked)]
        kept = np.append(liked, sampled)
        features[at, : len(kept)], gains[at, : len(kept)] = own_features[kept], own_gains[kept]
        log_counts[at, len(liked) :], log_counts[at, len(kept) :] = np.log(len(others) / len(sampled)), -1e4
        rows.append(row)
    used, log = slice(len(rows)), corpus.log
    has_models = np.asarray(features[used, 0][:, _MODEL_COLUMNS].any(axis=1))
    return Choices(
        features[used],
        gains[used],
        log_counts[used],
        log.time[rows],
        log.people(np.array(rows, int)),
        has_models,
    )
