"""The blended score: choice + `blend.click` * log(probability).

The choice score (retrieval vectors, neighbours, popularity) is cheap, and the other term is never
above 0. So it bounds the score, and the click model need only see the items that could still win.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reelrank.recommender.engine import Engine
from reelrank.scoring.graphs import Floats, Positions
from reelrank.scoring.model import Query, log_sigmoid

# Items per run of the pair graph, which bounds its working memory.
_CHUNK = 16384
# Lists up to this long share one run, padded to the longest.
_SHORT = 128


class Scored(NamedTuple):
    """Some of a list of positions: their indices in it, in order, with their scores and click logits."""

    indices: Positions
    scores: Floats
    logits: Floats


class Scorer:
    """Does each query's share of the work once. A `row` is a query's place among them."""

    def __init__(self, engine: Engine, queries: Sequence[Query]) -> None:
        self._engine, self._blend = engine, engine.manifest.blend
        self.vectors, self._hidden, pull = engine.model.query_shares(["vector", "hidden", "pull"], queries)
        self._probes = engine.checked(self.vectors * np.float32(self._blend.taste))
        self._probes[:, : engine.manifest.graphs.fm_width] = 0
        neighbours = engine.model.neighbours
        self.votes = [neighbours.votes(query.history, own) for query, own in zip(queries, pull, strict=True)]

    def choice(self, row: int, positions: Positions) -> Floats:
        catalogue, blend, probe = self._engine.catalogue, self._blend, self._probes[row]
        vectors, size = catalogue.shares.vectors, catalogue.size
        # For much of the catalogue, reading the table in place beats copying rows out of it.
        if 3 * len(positions) > size:
            scores: Floats = (vectors[:size] @ probe).take(positions)
        else:
            scores = vectors.take(positions, axis=0) @ probe
        scores += blend.neighbours * self._engine.model.neighbours.sums(self.votes[row], positions, size)
        scores += blend.popularity * catalogue.popularity.take(positions)
        return scores

    def _logits(self, rows: list[int], positions: Positions) -> Floats:
        engine = self._engine
        (raw,) = engine.catalogue.shares.score(
            engine.model.pair_graph, ["raw"], self.vectors[rows], self._hidden[rows], positions
        )
        return engine.model.logits(engine.checked(raw))

    def _click_terms(self, lists: Sequence[Positions]) -> list[tuple[Floats, Floats]]:
        """Each row's logits, and its click term."""
        short = [row for row, positions in enumerate(lists) if len(positions) <= _SHORT]
        found = {}
        if short:
            padded = np.zeros((len(short), max(1, *(len(lists[row]) for row in short))), np.int64)
            for line, row in zip(padded, short, strict=True):
                line[: len(lists[row])] = lists[row]
            logits = self._logits(short, padded.ravel()).reshape(padded.shape)
            terms = self._blend.click * log_sigmoid(logits)
            for row, own, term in zip(short, logits, terms, strict=True):
                found[row] = own[: len(lists[row])], term[: len(lists[row])]
        return [found.get(row) or self._click_term(row, positions) for row, positions in enumerate(lists)]

    def _click_term(self, row: int, positions: Positions) -> tuple[Floats, Floats]:
        parts = [self._logits([row], positions[at : at + _CHUNK]) for at in range(0, len(positions), _CHUNK)]
        logits = np.concatenate(parts)
        return logits, self._blend.click * log_sigmoid(logits)

    def contenders(self, lists: Sequence[Positions], depths: Sequence[int]) -> list[Scored]:
        """Score a list of positions per row, leaving out only items that are not among its best `depth`."""
        choices = [self.choice(row, positions) for row, positions in enumerate(lists)]
        # A click weight below 0 would turn the bound around.
        spare = 16 if self._blend.click >= 0 else np.iinfo(np.int32).max
        firsts = [_leading(choice, 2 * depth + spare) for choice, depth in zip(choices, depths, strict=True)]
        terms = self._click_terms([positions[first] for positions, first in zip(lists, firsts, strict=True)])
        results = []
        for row, (choice, indices, (logits, term)) in enumerate(zip(choices, firsts, terms, strict=True)):
            scores = choice[indices] + term
            if len(indices) < len(choice):
                could_win = (choice >= _nth_highest(scores, depths[row])).nonzero()[0]
                if len(could_win) > len(indices):
                    indices, (logits, term) = could_win, self._click_term(row, lists[row][could_win])
                    scores = choice[indices] + term
            results.append(Scored(indices, scores, logits))
        return results


def _nth_highest(values: Floats, n: int) -> np.float32:
    ordered = values.copy()
    ordered.partition(len(values) - n)
    return np.float32(ordered[-n])


def _leading(values: Floats, count: int) -> Positions:
    """Indices, in order, of the `count` highest values and of any that tie with them."""
    if len(values) <= count:
        return np.arange(len(values))
    return (values >= _nth_highest(values, count)).nonzero()[0]


def best(values: Floats, count: int) -> Positions:
    """Indices of the `count` highest values, highest first. Ties keep their order, so pages agree."""
    if len(values) <= _SHORT:
        return (-values).argsort(kind="stable")[:count]
    leading = _leading(values, count)
    return leading.take((-values[leading]).argsort(kind="stable")[:count])
