import msgspec
import numpy as np
import pyarrow as pa
import pytest

from reelrank.errors import InputError
from reelrank.features.encoder import Field, encode
from reelrank.features.kinds.vector import COMPONENTS, Vector
from reelrank.features.schema import Feature

FEATURE = Feature("f", "item", "vector", length=2)


@pytest.mark.parametrize("raw", [[1, -0.5], "[1, -0.5]", "[ 1.  -0.5]", "{1,-5e-1}", "1|-0.5", "1 -0.5"])
def test_spellings(raw):
    assert FEATURE.parse(raw) == [1, -0.5]


@pytest.mark.parametrize(
    "raw", [[1], [1, 2, 3], [1, float("nan")], "[1, inf]", [1, 1e300], [1, True], "a b", 1]
)
def test_other_things_are_refused(raw):
    with pytest.raises(InputError, match=r"item\.f: must"):
        FEATURE.parse(raw)


def test_a_long_embedding_takes_few_slots_and_keeps_its_geometry():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(200, 10)) @ rng.normal(size=(10, 384)) + 50
    field, _ = Vector().fit(Field("f", "item", "vector", 0), pa.array(vectors.tolist()), 200)
    field = msgspec.json.decode(msgspec.json.encode(field), type=Field)
    weights = np.array([encode([field], [vector], {}).weights for vector in vectors.tolist()])
    assert weights.shape == (200, COMPONENTS)
    centred = vectors - vectors.mean(0)
    assert weights @ weights.T == pytest.approx(centred @ centred.T / centred.var(0).sum(), abs=1e-3)
