import numpy as np
import pytest

from reelrank.features.schema import Feature
from reelrank.search.documents import Item
from tests.service.search.catalogues import Catalogue, stories


def test_the_subject_outweighs_the_authoring_system(tmp_path):
    catalogue = Catalogue(tmp_path, stories())
    assert catalogue.like(2)[0] == "Innsmouth"
    text = "A detective must solve a murder on a space station."
    added = catalogue.put(Item("New", {"description": text, "system": "twine", "price": 9}))
    assert catalogue.like(added, 2) == ["Cold Orbit", "Kremlin"]
    assert catalogue.like(0)[0] == "New"


def test_amounts_part_items_that_are_otherwise_alike(tmp_path):
    catalogue = Catalogue(tmp_path, [Item(f"n{at}", {"tags": ["mug"], "price": at}) for at in range(20)])
    assert catalogue.like(19, 10)[:2] == ["n18", "n17"]
    catalogue.put(Item("n0", {"tags": ["mug"], "price": 19}), 0)
    assert catalogue.like(19, 10)[0] == "n0"


@pytest.mark.parametrize("length", [3, 200])
def test_a_vector_counts_whole(tmp_path, length):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(2000, length)) + 0.5
    # Twins differ a little in every component, and no few components tell them from the rest.
    vectors[1000:] = vectors[:1000] + rng.normal(size=(1000, length)) * 0.004 * length
    items = [Item("", {"vector": row}) for row in vectors.tolist()]
    catalogue = Catalogue(tmp_path, items[:1500], [Feature("vector", "item", "vector", length)])
    for item in items[1500:]:
        catalogue.put(item)
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    for seed in range(0, 2000, 97):
        cosines, allowed = unit @ unit[seed], np.arange(2000) != seed
        likeness = catalogue.search.likeness(np.array([seed]))
        assert likeness.by_field(np.arange(2000))[:, 1] == pytest.approx(cosines, abs=0.01)
        assert cosines[likeness.nearest(10, allowed)[0][0]] == pytest.approx(cosines[allowed].max(), abs=0.01)
