"""The models of a version that has no log yet. They give every item the score 0 and the probability 0.5."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch

from reelrank.bundle.manifest import Calibration
from reelrank_training.data.dataset import Dataset
from reelrank_training.encoding.corpus import Corpus, encode_dataset
from reelrank_training.encoding.split import Split
from reelrank_training.models.deepfm import DeepFM
from reelrank_training.models.ease import Ease
from reelrank_training.models.embeddings import Covariates
from reelrank_training.models.ensemble import ModelOptions, Models
from reelrank_training.models.two_tower import TwoTower
from reelrank_training.train.fit import Fitted

# No request can name this user.
NOBODY = ""


def untrained(dataset: Dataset, options: ModelOptions) -> tuple[Corpus, Fitted]:
    """Only a value that occurs in a log gets a row, so the layout is made from one row for every item."""
    count = len(dataset.items)
    rows = pa.table(
        {
            "user_id": [NOBODY] * count,
            "item_id": dataset.items["item_id"],
            "timestamp": np.arange(count, dtype=float),
            "rating": pa.nulls(count, pa.float64()),
            "clicked": np.ones(count, bool),
        }
    )
    users = pa.concat_tables([dataset.users, pa.table({"user_id": [NOBODY]})], promote_options="default")
    corpus = encode_dataset(replace(dataset, interactions=rows, users=users), options.history_length, seed=0)
    no_rows = np.empty(0, np.int64)
    split = Split(no_rows, no_rows, corpus.histories.bounds[:-1])
    click = DeepFM(corpus, options, Covariates.of(corpus, np.arange(count)), prior_deviation=1.0)
    models = Models(click, TwoTower(corpus, options), Ease(corpus, options, split, np.random.default_rng(0)))
    with torch.no_grad():
        for weights in (*models.parameters(), click.table.mean, models.two_tower.table):
            weights.zero_()
    return corpus, Fitted(models, Calibration(slope=1, intercept=0), split, curves={})
