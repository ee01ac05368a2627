"""A placeholder id is many people, and one user's flood is not."""

import numpy as np
import pytest

from reelrank.digests import digest
from reelrank.features.changes import RecentEvent
from reelrank.features.history import History
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources
from reelrank_training.encoding.corpus import encode_dataset
from tests.synthetic import write_csv
from tests.training.fits import fit


def ads(count, user, items=lambda rng: int(rng.zipf(1.5)) % 40, seed=0):
    """Each user keeps to one country. An ad does well where its number and the country's are both even."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(count):
        person, item = int(rng.integers(200)), items(rng)
        clicked = rng.random() < (0.7 if item % 2 == person % 2 else 0.1)
        rows.append(
            {"user_id": user or person, "item_id": item, "country": f"c{person % 8}", "clicked": clicked}
        )
    return rows


def sources(folder, rows):
    return Sources(str(write_csv(folder / "log.csv", ads(1000, None) + rows)))


@pytest.mark.parametrize(
    ("rows", "is_crowd"),
    [
        (ads(3000, "x"), True),
        ([row | {"country": "c0"} for row in ads(3000, "x")], True),
        (ads(3000, "x", lambda rng: 40 + int(rng.integers(20))), True),
        ([row | {"clicked": True} for row in ads(3000, "x")], False),
        ([row | {"country": "c0"} for row in ads(3000, "x", lambda rng: 39)], False),
        (ads(200, "x"), False),
    ],
    ids=["like all", "from one place", "other ads", "clicks all", "one ad", "busy"],
)
def test_a_crowd_is_told_from_a_flood(tmp_path, rows, is_crowd):
    assert encode_dataset(load(sources(tmp_path, rows)), 8, seed=0).layout.crowds == ("x",) * is_crowd


def test_a_crowd_teaches_context_and_items_and_has_no_history(tmp_path):
    model = fit(
        sources(tmp_path, ads(6000, "x", lambda rng: 40 + int(rng.integers(60)))), tmp_path / "b", epochs=12
    )
    engine = model.engine
    chances = [
        [model.predict("x", str(item), context={"country": f"c{at}"}).probability for item in range(40, 100)]
        for at in (0, 1)
    ]
    assert np.mean((np.diff(chances, axis=0)[0] > 0) == (np.arange(60) % 2 == 1)) > 0.9
    assert not engine.stored_context("x", since=History([1.0], ["1"], [None])).seen
    before, now = engine.catalogue.state.likes(slice(None)).sum(), engine.manifest.as_of + 99
    engine.observe(RecentEvent(digest("x"), "1", "click", None, now - step, now) for step in range(9))
    assert engine.catalogue.state.likes(slice(None)).sum() == pytest.approx(before + 9)
