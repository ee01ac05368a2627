"""The requests that could have been sent at a moment of the log, each with the likes that answer it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from reelrank.bundle.tables import UserRecord
from reelrank.engine.engine import Engine
from reelrank.engine.options import RankOptions
from reelrank.engine.query import QueryContext, query_context
from reelrank.engine.state.changes import MOST_ENTRIES
from reelrank.engine.state.counts import DAY
from reelrank.features.history import History
from reelrank_training.arrays import Floats, Ints
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.records import feature_values, history_of
from reelrank_training.models.two_tower import HORIZON

# A log has baskets if this share of its likes are taken together with another.
_LEAST_BASKET_SHARE, _MOST_BASKETS = 0.2, 2000
# The most items of a cart, or of a newcomer's first likes.
_MOST_GIVEN = 3
# A newcomer is drawn from a user's first so many likes, if they have more than a few.
_NEWCOMER_LIKES, _LEAST_LIKES = 200, 6
# What their other likes are worth in all. A user has hundreds of other moments, and only one as a newcomer.
_NEWCOMER_WORTH = 80
# This share of the moments is asked again after years without events, as when an old log is served today.
_SILENT_SHARE, _SILENCE = 0.12, 3650 * DAY


class Question(NamedTuple):
    context: QueryContext
    options: RankOptions
    # By catalogue position, what each liked item is worth.
    likes: dict[int, float]
    # The latest of their rows, if they are of more than this moment.
    last_row: int | None = None


def _with_history(context: QueryContext, history: History) -> QueryContext:
    return context._replace(history=history, seen=history.items, actions=history.ratings)


class Questions:
    """`moment_of` and `worths` are by log row. `moments` is the number that will be asked about."""

    def __init__(
        self,
        engine: Engine,
        corpus: Corpus,
        interactions: pa.Table,
        moment_of: Ints,
        worths: Floats,
        moments: int,
    ) -> None:
        self._engine, self._corpus, self._interactions = engine, corpus, interactions
        self._moment_of, self._worths = moment_of, worths
        self._bounds = np.append(0, np.bincount(corpus.log.user).cumsum())
        sizes = np.bincount(moment_of[corpus.log.clicked], minlength=1)
        has_baskets = sizes[sizes > 1].sum() > _LEAST_BASKET_SHARE * sizes.sum()
        self._basket_share = has_baskets * _MOST_BASKETS / (1 + min(int(np.sum(sizes > 1)), moments))

    def _context(self, row: int, is_held_out: bool) -> QueryContext:
        """Only the models read a profile and a context, so those are left out where the models are."""
        corpus, engine, histories = self._corpus, self._engine, self._corpus.histories
        user, end = int(corpus.log.user[row]), histories.fresh_end[row]
        user_id, record, context = corpus.users["user_id"][user].as_py(), UserRecord(), None
        if is_held_out:
            record = engine.tables.user(user_id) or record
            own = self._interactions.slice(corpus.source_rows[row], 1)
            (context,) = feature_values(own, corpus.schema.on("context"))
        known = query_context(engine.layout, record, None, context, float(corpus.log.time[row]), user_id)
        rows = histories.log_rows[max(histories.bounds[user], end - 2 * MOST_ENTRIES) : end]
        return _with_history(known, history_of(corpus, engine.catalogue.ids, rows))

    def _likes(self, rows: Ints) -> dict[int, float]:
        rows = rows[self._worths[rows] > 0]
        return dict(zip(self._corpus.log.item[rows].tolist(), self._worths[rows].tolist(), strict=True))

    def _cart(self, context: QueryContext, likes: dict[int, float], rng: np.random.Generator) -> Question:
        seeds = rng.permutation(list(likes))[: rng.integers(1, min(_MOST_GIVEN + 1, len(likes)))].tolist()
        exclude_seen = not self._engine.manifest.is_full_of_repeats or bool(rng.integers(2))
        options = RankOptions(
            goes_with=[self._engine.catalogue.ids[at] for at in seeds], exclude_seen=exclude_seen
        )
        # A cart is often sent without its user.
        buyer = context if rng.integers(3) else _with_history(context, History())
        return Question(buyer, options, {item: worth for item, worth in likes.items() if item not in seeds})

    def _newcomer(self, context: QueryContext, rows: Ints, rng: np.random.Generator) -> Question:
        """A visitor names a few of their likes, and would like the others."""
        given, rest = np.split(rng.permutation(rows), [rng.integers(1, _MOST_GIVEN + 1)])
        now, history = context.time + _SILENCE, history_of(self._corpus, self._engine.catalogue.ids, given)
        history.times = [now - len(given) + step for step in range(len(given))]
        visitor = query_context(self._engine.layout, None, None, None, now, context.user_id)
        likes = dict.fromkeys(
            self._corpus.log.item[rest].tolist(), _NEWCOMER_WORTH / max(len(rest), 2 * HORIZON)
        )
        return Question(_with_history(visitor, history), RankOptions(), likes, int(rows[-1]))

    def newcomers(self) -> Ints:
        """The first rows of the users who can stand for one."""
        likes = np.bincount(self._corpus.log.user, self._worths > 0)
        return np.asarray(self._bounds[:-1][likes > _LEAST_LIKES])

    def at(self, row: int, is_held_out: bool, rng: np.random.Generator) -> Iterator[Question]:
        log, context, is_timed = self._corpus.log, self._context(row, is_held_out), self._corpus.schema.timed
        user = log.user[row]
        own = np.array([row]) if log.of_crowd[row] else np.arange(self._bounds[user], self._bounds[user + 1])
        likes = self._likes(own[self._moment_of[own] == self._moment_of[row]]) or self._likes(np.array([row]))
        if len(likes) > 1 and rng.random() < self._basket_share:
            yield self._cart(context, likes, rng)
        if (
            row == self._bounds[user]
            and len(liked := own[self._worths[own] > 0][:_NEWCOMER_LIKES]) > _LEAST_LIKES
        ):
            yield self._newcomer(context, liked, rng)
        for exclude_seen in (True, False)[: 1 + self._engine.manifest.is_full_of_repeats]:
            options = RankOptions(exclude_seen=exclude_seen)
            if is_timed:
                yield Question(context, options, likes)
            if not is_timed or rng.random() < _SILENT_SHARE:
                # Half of them are in the middle of a visit.
                shift = _SILENCE * rng.integers(2)
                history = replace(context.history, times=[time + shift for time in context.history.times])
                later = context._replace(time=context.time + _SILENCE, history=history)
                coming = own[own >= row][:HORIZON]
                yield Question(later, options, likes | self._likes(coming), int(coming[-1]))
