"""Training data on S3-compatible storage: a local MinIO."""

import fsspec
import pytest

from reelrank.errors import DataError
from reelrank.registry import Registry
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources
from reelrank_training.retrain.training_data import read_sources
from tests.deploy.test_s3 import minio  # noqa: F401
from tests.harness import run
from tests.synthetic import write_movies

pytestmark = pytest.mark.usefixtures("minio")


def test_retraining_picks_up_the_files_that_have_appeared_in_a_bucket(tmp_path):
    movies, s3 = write_movies(tmp_path, users=12, items=40), fsspec.filesystem("s3", skip_instance_cache=True)
    s3.pipe({"bucket/events/1.csv": movies.ratings.read_bytes(), "bucket/events/_SUCCESS": b""})
    s3.pipe("bucket/items.csv", movies.items.read_bytes())
    run(
        "reelrank-train",
        "fit",
        "s3://bucket/events/",
        "--items",
        "s3://bucket/items.csv",
        home=tmp_path / "home",
    )
    registry = Registry.at(tmp_path / "home")
    first, later = (len(load(Sources(str(path))).interactions) for path in (movies.ratings, movies.test))
    s3.pipe("bucket/events/2.csv", movies.test.read_bytes())
    assert len(read_sources(registry, registry.manifest(registry.active())).interactions) == first + later
    assert len(load(Sources("s3://bucket/events/*2.csv")).interactions) == later
    with pytest.raises(DataError, match="s3://bucket/absent: no such file"):
        load(Sources("s3://bucket/absent"))
