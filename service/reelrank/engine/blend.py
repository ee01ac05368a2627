"""The blended score: choice + `blend.click` * log(probability).

The choice score (retrieval vectors, neighbours, popularity) is cheap, and the other term is never
above 0. So it bounds the score, and the click model need only see the items that could still win.

Arrays have a line per query, since a NumPy call costs more than the arithmetic of one request.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reelrank.engine.engine import Engine
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.model import Query, log_sigmoid

# Items per run of the pair graph, which bounds its working memory.
_CHUNK = 4096


class Scored(NamedTuple):
    """Per query, some of its list's items, best first: their indices in it, scores and click logits."""

    indices: Positions
    scores: Floats
    logits: Floats


class Scorer:
    """Does each query's share of the work once. `rows` are queries' places among those given here."""

    def __init__(self, engine: Engine, queries: Sequence[Query]) -> None:
        self._engine, self._blend = engine, engine.manifest.blend
        feed = engine.model.query_feed(queries)
        self.vectors, self._hidden, pull = engine.model.query_graph.run(["vector", "hidden", "pull"], feed)
        self._probes = engine.checked(self.vectors * np.float32(self._blend.taste))
        self._probes[:, : engine.manifest.graphs.fm_width] = 0
        self.votes = engine.model.neighbours.votes(feed["history"], pull)

    def choice(self, rows: Positions, positions: Positions) -> Floats:
        catalogue, blend, probes = self._engine.catalogue, self._blend, self._probes[rows]
        vectors, size = catalogue.shares.vectors, catalogue.size
        # For much of the catalogue, reading the table in place beats copying rows out of it.
        if 5 * positions.shape[1] > size:
            scores = _along(probes @ vectors[:size].T, positions)
        else:
            scores = (vectors.take(positions, axis=0) @ probes[:, :, None])[..., 0]
        scores += blend.neighbours * self._engine.model.neighbours.sums(self.votes, rows, positions, size)
        scores += blend.popularity * catalogue.popularity.take(positions)
        return scores

    def logits(self, rows: Positions, positions: Positions) -> Floats:
        engine, query = self._engine, (self.vectors[rows], self._hidden[rows])
        step, shares = max(1, _CHUNK // len(rows)), engine.catalogue.shares
        parts = (positions[:, at : at + step].ravel() for at in range(0, positions.shape[1], step))
        raw = [shares.score(engine.model.pair_graph, ["raw"], *query, part)[0] for part in parts]
        return engine.model.logits(engine.checked(np.hstack([part.reshape(len(rows), -1) for part in raw])))

    def blended(self, choice: Floats, logits: Floats) -> Floats:
        return choice + self._blend.click * log_sigmoid(logits)

    def best(
        self, rows: Positions, lists: Sequence[Positions], depth: int, by_click: bool, prune: bool
    ) -> Scored:
        """The best `depth` of each list. Ties keep their order, so pages agree. A short list is padded."""
        lengths = [len(positions) for positions in lists]
        positions = np.zeros((len(lists), max(lengths)), np.int64)
        for line, own in zip(positions, lists, strict=True):
            line[: len(own)] = own
        choice = self.choice(rows, positions)
        if min(lengths) < max(lengths):
            choice[np.arange(max(lengths)) >= np.array(lengths)[:, None]] = -np.inf
        tried = max(lengths)
        # A click weight below 0 would turn the bound around.
        if prune and not by_click and self._blend.click >= 0:
            # Usually enough to spare a second try. The longer the list, the closer its best lie together.
            tried = 2 * depth + math.isqrt(min(tried, 2500)) // 2
        found = self._best_among(rows, positions, choice, tried, depth, by_click)
        if tried < max(lengths):
            could_win = np.count_nonzero(choice >= found.scores[:, -1:], axis=1)
            if len(unsure := (could_win > tried).nonzero()[0]):
                again = self._best_among(
                    rows[unsure], positions[unsure], choice[unsure], int(could_win.max()), depth, by_click
                )
                found.indices[unsure], found.scores[unsure], found.logits[unsure] = again
        return found

    def _best_among(
        self, rows: Positions, positions: Positions, choice: Floats, tried: int, depth: int, by_click: bool
    ) -> Scored:
        """The best `depth` of the `tried` items with the highest choice scores."""
        leading = None
        if tried < choice.shape[1]:
            leading = np.sort(choice.argpartition(-tried)[:, -tried:])
            positions, choice = _along(positions, leading), _along(choice, leading)
        logits = self.logits(rows, positions)
        scores = self.blended(choice, logits)
        order = np.where(np.isinf(choice), -np.inf, logits) if by_click else scores
        top = (-order).argsort(kind="stable")[:, :depth]
        return Scored(
            top if leading is None else _along(leading, top), _along(scores, top), _along(logits, top)
        )


def _along(table: np.ndarray, columns: Positions) -> np.ndarray:
    """`np.take_along_axis(table, columns, 1)` in a third of its time."""
    return table.take(columns + np.arange(0, table.size, table.shape[1])[:, None])
