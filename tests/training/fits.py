"""Fits made in the test's own process, which keep the PyTorch models beside the served bundle."""

import csv
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np

from reelrank.engine.engine import Engine
from reelrank.engine.query import Instance
from reelrank.engine.ranking import RankOptions, rank
from reelrank_training import pipeline
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.evaluate.frozen import score
from reelrank_training.recipe import Recipe
from reelrank_training.train.fit import Fitted, fit_models


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def sources_of(movies, click_threshold=None):
    return Sources(str(movies.ratings), str(movies.items), str(movies.users), click_threshold)


@dataclass(frozen=True)
class Fit:
    directory: Path
    engine: Engine
    corpus: Corpus
    fitted: Fitted

    def predict(self, user, item, item_features=None, **asked):
        instance = Instance(self.engine.stored_context(user, **asked), item, item_features)
        return self.engine.predict([instance])[0]

    def top(self, user, **asked):
        ranking = rank(self.engine, self.engine.stored_context(user, **asked), RankOptions())
        return [item.item_id for item in ranking.items]

    def metrics(self, test):
        schema = self.engine.schema
        rows = load(Sources(str(test), click_threshold=schema.click_threshold), schema).interactions
        return score(self.engine, rows).metrics()

    def weights(self):
        models = self.fitted.models
        return np.concatenate([models.click.table.mean.cpu().ravel(), models.two_tower.table.cpu().ravel()])


def fit(sources, directory, seed=0, **options):
    kept = []

    def keeping(corpus, *arguments):
        fitted, validation = fit_models(corpus, *arguments)
        kept.extend([corpus, fitted])
        return fitted, validation

    directory.mkdir(exist_ok=True)
    with mock.patch.object(pipeline, "fit_models", keeping):
        pipeline.build_bundle(load(sources), Recipe(sources, options, seed), directory, 0.0)
    return Fit(directory, Engine(directory), *kept)
