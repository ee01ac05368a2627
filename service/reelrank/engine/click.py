"""The click model's calibrated output."""

import math

import numpy as np

from reelrank.bundle.manifest import Manifest
from reelrank.engine.catalogue import Catalogue
from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.graphs import Model
from reelrank.errors import BundleError

# The pair graph gives each query equally many items, so a list is padded and cut into runs of this length.
RUN = 16
# Runs in one call of the graph, which bounds its working memory.
_MOST_RUNS = 256


class Click:
    def __init__(self, manifest: Manifest, model: Model, catalogue: Catalogue) -> None:
        self._version, self._graph, self._catalogue = manifest.version, model.pair_graph, catalogue
        self._calibration = manifest.calibration
        self._knots = np.array([manifest.calibration.raw_knots, manifest.calibration.rating_knots])

    def checked(self, scores: Floats) -> Floats:
        """JSON would carry a NaN out as null, with status 200."""
        if not np.isfinite(scores).all():
            raise BundleError(f"bundle {self._version} gave a score that is not finite")
        return scores

    def calibrated(self, raw: Floats) -> Floats:
        slope, intercept = np.float32(self._calibration.slope), np.float32(self._calibration.intercept)
        return self.checked(raw) * slope + intercept

    def ratings(self, raw: Floats) -> list[float] | list[None]:
        return np.interp(raw, *self._knots).tolist() if self._knots.size else [None] * len(raw)

    def logits(self, vectors: Floats, hidden: Floats, askers: Positions, positions: Positions) -> Floats:
        """`askers` names a row of the queries' `vectors` and `hidden` for each run of `positions`."""
        shares, found = self._catalogue.shares, [np.empty(0, np.float32)]
        for at in range(0, len(askers), _MOST_RUNS):
            rows, part = askers[at : at + _MOST_RUNS], positions[at * RUN : (at + _MOST_RUNS) * RUN]
            found += shares.score(self._graph, ["raw"], vectors.take(rows, 0), hidden.take(rows, 0), part)
        return self.calibrated(np.concatenate(found))


def log_sigmoid(logits: Floats) -> Floats:
    # Equal to -logaddexp(0, -x), which numpy does not vectorise.
    result: Floats = np.minimum(logits, 0) - np.log1p(np.exp(-np.abs(logits)))
    return result


def probabilities(logits: Floats) -> list[float]:
    # In float32 this would be exactly 1 from a logit of 17.
    return [1 / (1 + math.exp(min(-logit, 700))) for logit in logits.tolist()]
