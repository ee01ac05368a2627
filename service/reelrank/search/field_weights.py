"""How much each field says about likeness.

A field's coefficient is the log-odds that a cosine of 1 adds to two items being chosen by the same
person. A fit learns it, starting from a prior. But people also keep to a platform, a price or a year,
and that does not make two items alike. So a coefficient counts only as far as its field tells items apart.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from reelrank.features.schema import Feature
from reelrank.search.arrays import Floats, Positions

FILE = "likeness.json"
_SEEDS, _OTHERS = 32, 128
# The prior is this over the root of the cosine's standard deviation, which is near to what logs of films,
# games and gifts gave for fields of every kind.
_PRIOR, _LEAST_DEVIATION = 0.4, 0.01
# A field whose cosine varies less than this between random items counts in full.
_FINE_DEVIATION = 0.1
# By kind of field, how far it is about the subject. A title is a name, and an amount describes no subject.
# The log rewards shared words also for a series' or a maker's stock phrases, which vectors mostly pass over.
_SHARES = {"title": 0.15, "numeric": 0.3, "date": 0.3, "vector": 2.5, "meaning": 2.5}


class FieldWeights(msgspec.Struct):
    by_field: list[float]
    # The likeness of two random items.
    baseline: float


class Spread(NamedTuple):
    """Of each field's cosine between random items."""

    means: Floats
    deviations: Floats

    @classmethod
    def of(cls, count: int, by_field: Callable[[int, Positions], Floats]) -> "Spread":
        draws = np.random.RandomState(0).randint(count, size=(min(count, _SEEDS), 1 + _OTHERS))
        cosines = np.vstack([by_field(row[0], row[row != row[0]]) for row in draws])
        if not len(cosines):
            cosines = np.zeros((1, cosines.shape[1]), np.float32)
        return cls(cosines.mean(axis=0), np.maximum(cosines.std(axis=0), _LEAST_DEVIATION))

    @property
    def prior(self) -> Floats:
        return np.asarray(_PRIOR / np.sqrt(self.deviations))

    def weights(self, fields: Sequence[Feature], coefficients: Floats) -> FieldWeights:
        fineness = np.square(np.minimum(1, np.log(self.deviations) / np.log(_FINE_DEVIATION)))
        weights = coefficients * fineness * [_SHARES.get(one.kind, 1) for one in fields]
        return FieldWeights(weights.tolist(), float(weights @ self.means))


def read_weights(folder: Path) -> FieldWeights | None:
    path = folder / FILE
    return msgspec.json.decode(path.read_bytes(), type=FieldWeights) if path.exists() else None


def write_weights(folder: Path, weights: FieldWeights) -> None:
    (folder / FILE).write_bytes(msgspec.json.encode(weights))
