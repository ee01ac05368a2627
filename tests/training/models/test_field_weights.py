import numpy as np
import pytest

from reelrank.features.schema import Feature
from reelrank.search.documents import Item
from reelrank_training.models.likeness import Likes, learn_field_weights
from tests.service.search.catalogues import Catalogue, stories


@pytest.mark.parametrize(("taste", "other"), [("colour", "shape"), ("shape", "colour")])
def test_the_log_says_which_field_matters(tmp_path, taste, other):
    rng = np.random.default_rng(0)
    items = [Item(str(at), {taste: str(at % 10), other: str(at // 10 % 10)}) for at in range(200)]
    catalogue = Catalogue(
        tmp_path, items, [Feature(name, "item", "categorical") for name in ("colour", "shape")]
    )
    users = np.arange(300).repeat(6)
    liked = 10 * rng.integers(20, size=len(users)) + users % 10
    learned = learn_field_weights(catalogue.search, Likes(users, liked, rng.random(len(users))), 0)
    weights = dict(zip((field.name for field in catalogue.search.fields), learned.by_field, strict=True))
    assert weights[taste] > 5 * weights[other] > 0


@pytest.mark.parametrize("likes", [0, 1, 2])
def test_a_log_that_cannot_tell_leaves_the_priors(tmp_path, likes):
    catalogue = Catalogue(tmp_path, stories())
    learned = learn_field_weights(catalogue.search, Likes(*[np.arange(likes)] * 3), 0)
    assert learned.by_field == pytest.approx(catalogue.search.weights.by_field)
