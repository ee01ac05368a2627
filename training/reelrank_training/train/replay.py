"""Walk the log in time order through the serving code, and note what the ranker would have been asked.

Before a moment at which a user liked something, the live state holds just the events before it. The trained
models have seen the training rows, so their scores are hidden until the held-out end.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from reelrank.bundle.recent import Recent
from reelrank.bundle.tables import UserRecord
from reelrank.engine.engine import Engine
from reelrank.engine.features import PRIORS
from reelrank.engine.features.models import MODELS
from reelrank.engine.options import RankOptions
from reelrank.engine.pipeline import features_of
from reelrank.engine.pool import Nominees, Source, pools_of
from reelrank.engine.query import QueryContext, query_context
from reelrank.engine.request import Request, requests_of
from reelrank.engine.scope import Scope
from reelrank.engine.scoring import Scoring
from reelrank.engine.sources import COUNTED
from reelrank.engine.sources.models import taste
from reelrank.engine.state.changes import MOST_ENTRIES
from reelrank.engine.state.counts import DAY, usual_likes
from reelrank.engine.state.live import LiveState
from reelrank.features.history import History
from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.log import LEAST_UNPROMPTED
from reelrank_training.encoding.records import feature_values, history_of
from reelrank_training.encoding.split import Split
from reelrank_training.evaluate.metrics import TOP
from reelrank_training.models.two_tower import HORIZON
from reelrank_training.train.statistics import in_time_order, recent

# From the held-out end and from before it. The log's first fifth has too little behind it.
HELD_OUT_MOMENTS, EARLIER_MOMENTS, _FIRST_SHARE = 5000, 7000, 0.2
# A larger pool's other items are sampled, which bounds the memory.
POOL_ROWS, _RANDOM_ITEMS = 128, 12
# A log has baskets if this share of its likes are taken together with another.
_LEAST_BASKET_SHARE, _MOST_BASKETS, _MOST_SEEDS = 0.2, 2000, 4
# This share of the moments is asked again after years without events, as when an old log is served today.
_SILENT_SHARE, _SILENCE = 0.15, 3650 * DAY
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
    is_held_out: Flags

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
    def __init__(
        self, engine: Engine, corpus: Corpus, split: Split, contexts: pa.Table, rng: np.random.Generator
    ) -> None:
        self._engine, self._corpus, self._rng, log = engine, corpus, rng, corpus.log
        self._scoring, self._contexts = Scoring(engine, PRIORS), contexts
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
        sizes = np.bincount(self._moment_of[log.clicked], minlength=1)
        has_baskets = sizes[sizes > 1].sum() > _LEAST_BASKET_SHARE * sizes.sum()
        self._basket_share = (
            has_baskets * _MOST_BASKETS / min(np.sum(sizes > 1) + 1, HELD_OUT_MOMENTS + EARLIER_MOMENTS)
        )

    def moments(self) -> Ints:
        """Places in time order of their first rows."""
        is_wanted = np.bincount(self._moment_of, self._worths, len(self._worths)) > 0
        moments, firsts = np.unique(self._moment_of[self._rows], return_index=True)
        places = np.sort(firsts[is_wanted[moments]])
        is_held_out = self._is_held_out[self._rows[places]]
        held_out = _spread(places[is_held_out], HELD_OUT_MOMENTS)
        count = HELD_OUT_MOMENTS + EARLIER_MOMENTS - len(held_out)
        return np.union1d(held_out, _spread(places[~is_held_out][-4 * count :], count))

    def _context(self, row: int) -> QueryContext:
        corpus, engine = self._corpus, self._engine
        user, histories = int(corpus.log.user[row]), corpus.histories
        user_id, end = corpus.users["user_id"][user].as_py(), histories.fresh_end[row]
        history = history_of(
            corpus,
            engine.catalogue.ids,
            histories.log_rows[max(histories.bounds[user], end - 2 * MOST_ENTRIES) : end],
        )
        record, context = UserRecord(), None
        if self._is_held_out[row]:
            record = engine.tables.user(user_id) or record
            (context,) = feature_values(
                self._contexts.slice(corpus.source_rows[row], 1), corpus.schema.on("context")
            )
        known = query_context(
            engine.layout,
            replace(record, history=History()),
            None,
            context,
            float(corpus.log.time[row]),
            user_id,
        )
        return known._replace(history=history, seen=history.items, actions=history.ratings)

    def _likes(self, rows: Ints) -> dict[int, float]:
        rows = rows[self._worths[rows] > 0]
        return dict(zip(self._corpus.log.item[rows].tolist(), self._worths[rows].tolist(), strict=True))

    def _asked(self, row: int) -> Iterator[tuple[QueryContext, RankOptions, dict[int, float]]]:
        """The requests that are really sent, each with the worth of the items that answer it."""
        log, rng, context = self._corpus.log, self._rng, self._context(row)
        own = np.arange(*log.user.searchsorted([log.user[row], log.user[row] + 1]).tolist())
        likes = self._likes(own[self._moment_of[own] == self._moment_of[row]])
        has_repeats = self._engine.manifest.is_full_of_repeats
        if len(likes) > 1 and rng.random() < self._basket_share:
            seeds = rng.permutation(list(likes))[: rng.integers(1, min(_MOST_SEEDS + 1, len(likes)))].tolist()
            ids, rest = (
                [self._engine.catalogue.ids[seed] for seed in seeds],
                {i: w for i, w in likes.items() if i not in seeds},
            )
            # A cart is often sent without its user.
            buyer = (
                context if rng.random() < 0.7 else context._replace(history=History(), seen=[], actions=[])
            )
            yield (
                buyer,
                RankOptions(TOP, goes_with=ids, exclude_seen=not has_repeats or rng.random() < 0.5),
                rest,
            )
        for exclude_seen in (True, False)[: 1 + has_repeats]:
            options = RankOptions(TOP, exclude_seen=exclude_seen)
            if self._corpus.schema.timed:
                yield context, options, likes
            if not self._corpus.schema.timed or rng.random() < _SILENT_SHARE:
                history = context.history
                if rng.random() < 0.5:
                    # A visit that is going on today.
                    history = replace(history, times=[time + _SILENCE for time in history.times])
                later = likes | self._likes(own[own >= row][: HORIZON * (not log.of_crowd[row])])
                yield context._replace(time=context.time + _SILENCE, history=history), options, later

    def _at_random(self, requests: Sequence[Request], scope: Scope) -> Iterator[Nominees]:
        """A caller's candidates may be any items, so the ranker must also know what no source would give."""
        positions = self._rng.integers(len(scope.allowed), size=_RANDOM_ITEMS)
        yield Nominees(positions, np.ones((_RANDOM_ITEMS, 1), np.float32), (_RANDOM_ITEMS,))

    def lines(self, places: Ints) -> Iterator[tuple[Floats, Floats, float, int]]:
        """For each request: its pool's features and gains, its time and its user."""
        engine, log, (events, _, pasts) = self._engine, self._corpus.log, self._recent
        catalogue, observed, people = engine.catalogue, 0, log.people()
        catalogue.state = LiveState(
            engine.manifest, Recent(events[:0], events[:0], pasts), catalogue.positions.get
        )
        catalogue.state.usual = usual_likes(events)
        for place in places.tolist():
            catalogue.state.observe_logged(events[observed:place], events[:0])
            row, observed = int(self._rows[place]), place
            if not (asked := list(self._asked(row))):
                continue
            requests = requests_of(engine, [one[:2] for one in asked])
            sources: tuple[Source, ...] = (*COUNTED, taste) if self._is_held_out[row] else COUNTED
            sources += (self._at_random,)
            for request, (_, _, likes) in zip(requests, asked, strict=True):
                positions = pools_of([request], sources)[0].positions
                gains = np.array([likes.get(item, 0) for item in positions.tolist()])
                if gains.any() and not gains.all():
                    rows = features_of(self._scoring, [request], [positions])[0][: len(positions)]
                    rows[:, _MODEL_COLUMNS] *= self._is_held_out[row]
                    best = (1 / np.log2(2 + np.arange(min(TOP, len(likes))))).sum()
                    yield rows, gains / best, log.time[row], people[row]


def choices(
    engine: Engine, corpus: Corpus, split: Split, contexts: pa.Table, rng: np.random.Generator
) -> Choices:
    """`engine` has not seen the held-out rows. The walk replaces its live state."""
    walk, lines = _Walk(engine, corpus, split, contexts, rng), []
    places = walk.moments()
    # Only the pages that are written to take memory.
    features = np.zeros((5 * len(places), POOL_ROWS, len(PRIORS)), np.float16)
    for at, (rows, gains, time, user) in enumerate(walk.lines(places)):
        liked, others = np.flatnonzero(gains)[: POOL_ROWS // 2], np.flatnonzero(gains == 0)
        sampled = rng.permutation(others)[: POOL_ROWS - len(liked)]
        kept, line = (
            np.append(liked, sampled),
            np.array([[0.0], [-1e4]], np.float32).repeat(POOL_ROWS, axis=1),
        )
        features[at, : len(kept)], line[0, : len(kept)] = rows[kept], gains[kept]
        line[1, : len(liked)], line[1, len(liked) : len(kept)] = 0, np.log(len(others) / len(sampled))
        lines.append((line, time, user))
    both = np.array([line[0] for line in lines], np.float32).reshape(-1, 2, POOL_ROWS)
    times, users = np.array([line[1] for line in lines], float), np.array([line[2] for line in lines], int)
    features = features[: len(lines)]
    return Choices(
        features, both[:, 0], both[:, 1], times, users, np.asarray(features[:, 0, _MODEL_COLUMNS].any(axis=1))
    )
