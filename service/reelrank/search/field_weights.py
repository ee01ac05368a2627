"""How much each field says about likeness.

A field's coefficient is the log-odds that a cosine of 1 adds to two items being chosen by the same
person. A fit learns it, starting from a prior. But people also keep to a platform, a price or a year,
and that does not make two items alike. So a coefficient counts only as far as its field tells items apart.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from reelrank.features.schema import Feature
from reelrank.search.arrays import Floats, Positions

FILE = "likeness.json"
_SEEDS, _OTHERS = 32, 128
# The prior is this over the root of the cosine's standard deviation, which is near to what logs of films,
# games and gifts gave for fields of every kind.
_PRIOR, _LEAST_DEVIATION = 0.4, 0.01
_CLOSE_COSINE, _LEAST_DETAIL = 0.1, 0.25
# A field whose cosine varies less than this between random items counts in full.
_FINE_DEVIATION = 0.1
# By kind of field, how far it is about the subject. A title is a name, and an amount describes no subject.
# The log rewards shared words also for a series' or a maker's stock phrases, which vectors mostly pass over.
_SHARES = {"title": 0.15, "numeric": 0.3, "date": 0.3, "vector": 4.0, "meaning": 4.0}


class FieldWeights(msgspec.Struct):
    """They give two random items a likeness of `baseline`, and a close pair about 1 more."""

    by_field: list[float]
    baseline: float
    # From 0 to 1: how much that says. A few genres say less than descriptions do.
    detail: float


class Spread:
    """Each field's cosines between random items."""

    def __init__(self, count: int, by_field: Callable[[int, Positions], Floats]) -> None:
        draws = np.random.RandomState(0).randint(count, size=(min(count, _SEEDS), _OTHERS + 1))
        seeds = draws[:, :1]
        # Any item but the seed.
        others = (seeds + 1 + draws[:, 1:] % max(count - 1, 1)) % count
        self._cosines = np.array([by_field(seed, row) for seed, row in zip(seeds[:, 0], others, strict=True)])
        self._deviations = np.maximum(self._cosines.std(axis=(0, 1)), _LEAST_DEVIATION)
        self.prior: Floats = _PRIOR / np.sqrt(self._deviations)

    def weights(self, fields: Sequence[Feature], coefficients: Floats) -> FieldWeights:
        fineness = np.square(np.minimum(1, np.log(self._deviations) / np.log(_FINE_DEVIATION)))
        weights = coefficients * fineness * [_SHARES.get(one.kind, 1) for one in fields]
        likeness = self._cosines @ weights
        # Where hardly any two items share a word, a close pair is still well apart from the rest.
        close = max(likeness.max(axis=1).mean() - likeness.mean(), _CLOSE_COSINE * weights.max())
        return FieldWeights(
            (weights / close).tolist(),
            float(likeness.mean() / close),
            float(np.clip(close, _LEAST_DETAIL, 1)),
        )


def read_weights(folder: Path) -> FieldWeights | None:
    path = folder / FILE
    return msgspec.json.decode(path.read_bytes(), type=FieldWeights) if path.exists() else None


def write_weights(folder: Path, weights: FieldWeights) -> None:
    (folder / FILE).write_bytes(msgspec.json.encode(weights))
