"""One version's model: its graphs, and the maths between their outputs and a reply's numbers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.engine.graphs import CPU, Floats, Graph, Provider, open_pair_graph, slots
from reelrank.engine.index import Index
from reelrank.engine.neighbours import Neighbours
from reelrank.features.encoder import Encoded


class Query(NamedTuple):
    """The model's input for a user in a context."""

    encoded: Encoded
    history: list[int]
    ratings: list[float]


class Model:
    def __init__(self, directory: Path, manifest: Manifest, provider: Provider, threads: int) -> None:
        self.pair_graph = open_pair_graph(directory, provider, threads)
        self.item_graph = Graph(directory / files.ITEM_GRAPH, CPU, 1)
        self.query_graph = Graph(directory / files.QUERY_GRAPH, CPU, 1)
        self.neighbours = Neighbours(directory)
        self.index = Index(directory) if (directory / files.INDEX).exists() else None
        self._calibration = manifest.calibration
        self._raw_knots = np.array(manifest.calibration.raw_knots)
        self._rating_knots = np.array(manifest.calibration.rating_knots)

    @staticmethod
    def query_feed(queries: Sequence[Query]) -> dict[str, NDArray[Any]]:
        feed = slots([query.encoded for query in queries])
        feed["history"] = np.array([query.history for query in queries], np.int64)
        feed["ratings"] = np.array([query.ratings for query in queries], np.float32)
        return feed

    def logits(self, raw: Floats) -> Floats:
        return raw * np.float32(self._calibration.slope) + np.float32(self._calibration.intercept)

    def ratings(self, raw: Floats) -> list[float] | list[None]:
        if not len(self._raw_knots):
            return [None] * len(raw)
        expected: list[float] = np.interp(raw, self._raw_knots, self._rating_knots).tolist()
        return expected


def log_sigmoid(logits: Floats) -> Floats:
    # Equal to -logaddexp(0, -x), which numpy does not vectorise.
    result: Floats = np.minimum(logits, 0) - np.log1p(np.exp(-np.abs(logits)))
    return result


def probabilities(logits: Floats) -> NDArray[np.float64]:
    # In float32 this would be exactly 1 from a logit of 17.
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))
