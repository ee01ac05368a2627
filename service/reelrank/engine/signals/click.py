"""log(probability), by the click model.

It is the one costly term, and never above 0. So the other terms bound the score, and it need only see the
items that could still win.
"""

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle.manifest import Manifest
from reelrank.engine.catalogue import Catalogue
from reelrank.engine.graphs import Floats, Model, Positions
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Term
from reelrank.errors import BundleError

# P(chosen and clicked) = P(chosen) P(clicked | chosen), hence the prior. The click model always has a say.
TERMS = {"click": Term(prior=1.0, lowest=0.2)}
# Items per run of the pair graph, which bounds its working memory.
_CHUNK = 4096
# The slope of log(probability) in the logit, around where good items lie.
_LOG_SIGMOID_SLOPE = 0.3


class Click:
    def __init__(self, manifest: Manifest, model: Model, catalogue: Catalogue) -> None:
        self._manifest, self._graph, self._catalogue = manifest, model.pair_graph, catalogue
        self._calibration = manifest.calibration
        self._knots = np.array([manifest.calibration.raw_knots, manifest.calibration.rating_knots])

    def checked(self, scores: Floats) -> Floats:
        """JSON would carry a NaN out as null, with status 200."""
        if not np.isfinite(scores).all():
            raise BundleError(f"bundle {self._manifest.version} gave a score that is not finite")
        return scores

    def calibrated(self, raw: Floats) -> Floats:
        return self.checked(raw) * np.float32(self._calibration.slope) + np.float32(
            self._calibration.intercept
        )

    def ratings(self, raw: Floats) -> list[float] | list[None]:
        return np.interp(raw, *self._knots).tolist() if self._knots.size else [None] * len(raw)

    def _output(self, name: str, vectors: Floats, hidden: Floats, positions: Positions) -> Floats:
        step, shares = max(1, _CHUNK // len(vectors)), self._catalogue.shares
        if positions.shape[1] <= step:
            found = shares.score(self._graph, [name], vectors, hidden, positions.ravel())
            return found[0].reshape(positions.shape)
        parts = (positions[:, at : at + step].ravel() for at in range(0, positions.shape[1], step))
        found = [shares.score(self._graph, [name], vectors, hidden, part)[0] for part in parts]
        return np.hstack([part.reshape(len(vectors), -1) for part in found])

    def logits(self, queries: Queries, rows: Positions, positions: Positions) -> Floats:
        vectors, hidden = queries.vectors.take(rows, 0), queries.hidden.take(rows, 0)
        return self.calibrated(self._output("raw", vectors, hidden, positions))

    def index_keys(self, typical: Queries, positions: Positions) -> Floats:
        """For a linear stand-in: an item's share of the FM, and its deep part for an average query."""
        average = typical.vectors.mean(axis=0, keepdims=True), typical.hidden.mean(axis=0, keepdims=True)
        (deep,) = self._output("deep", *average, positions[None])
        return np.column_stack(
            [self._catalogue.shares.vectors[positions, : self._manifest.graphs.fm_width], deep]
        )

    def index_probes(self, queries: Queries, weights: Floats) -> Floats:
        fm = queries.vectors[:, : self._manifest.graphs.fm_width]
        probes = np.hstack([fm, np.ones_like(weights)])
        return probes * (weights * np.float32(self._calibration.slope * _LOG_SIGMOID_SLOPE))


def log_sigmoid(logits: Floats) -> Floats:
    # Equal to -logaddexp(0, -x), which numpy does not vectorise.
    result: Floats = np.minimum(logits, 0) - np.log1p(np.exp(-np.abs(logits)))
    return result


def probabilities(logits: Floats) -> NDArray[np.float64]:
    # In float32 this would be exactly 1 from a logit of 17.
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))
