"""Put the held-out rows to a bundle that has not seen them: learn the ranker, and take the figures."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from reelrank.bundle import files
from reelrank.bundle.manifest import Ranker
from reelrank.engine.engine import Engine
from reelrank.engine.explain import logit_terms
from reelrank_training.data.dataset import Dataset
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.split import Split
from reelrank_training.evaluate import frozen, live
from reelrank_training.evaluate.metrics import Figures, Outcomes
from reelrank_training.summary import Contribution
from reelrank_training.train.ranker import RankerLearner
from reelrank_training.train.replay import choices

MAX_ROWS, MAX_USERS, MAX_MOMENTS, CONTRIBUTION_ROWS = 20_000, 1000, 1500, 1000
# The end of the held-out rows on which the ranker is compared with the rules. It learns from them afterwards.
COMPARED_SHARE = 0.35


class Validation(NamedTuple):
    ranker: Ranker
    # None where the log had nothing to teach one.
    learner: RankerLearner | None
    rows: int
    outcomes: Outcomes
    # By contender. Empty for a log that could not be cut at one moment.
    replay: dict[str, Figures]
    contributions: list[Contribution]


def _learn_ranker(
    directory: Path, dataset: Dataset, corpus: Corpus, split: Split, rng: np.random.Generator
) -> tuple[RankerLearner | None, float]:
    """From the moments before a time, which leaves the last for a fair comparison with the simple rules."""
    since = np.inf
    if split.later is not None:
        likes = split.later[corpus.log.clicked[split.later]]
        since = float(np.quantile(corpus.log.time[likes], 1 - COMPARED_SHARE, method="lower"))
    engine = Engine(directory)
    found = choices(engine, corpus, split, dataset.interactions, rng)
    if not len(taught := np.flatnonzero(found.times < since)):
        return None, since
    learner = RankerLearner(found, rng)
    learner.fit(taught)
    files.write_manifest(directory, replace(engine.manifest, ranker=Ranker(learner.write(directory))))
    return learner, since


def validate(directory: Path, dataset: Dataset, corpus: Corpus, split: Split, seed: int) -> Validation:
    rng = np.random.default_rng(seed)
    learner, since = _learn_ranker(directory, dataset, corpus, split, rng)
    # Whole users at random, since a ranking is judged by all that its user liked.
    rows = split.validation[corpus.log.labelled[split.validation]]
    rows = rows if len(rows) else split.validation
    places = rng.permutation(corpus.trained_users)[corpus.log.user[rows]]
    rows = rows[places.argsort(kind="stable")][:MAX_ROWS]
    held_out = dataset.interactions.take(corpus.source_rows[rows])
    later = None if split.later is None else dataset.interactions.take(corpus.source_rows[split.later])
    engine = Engine(directory)
    repeats, labelled = frozen.has_repeats(engine, held_out), frozen.with_non_clicks(engine, held_out, rng)
    is_cold = np.ones(engine.catalogue.size, bool)
    is_cold[corpus.log.item[split.train]] = False
    outcomes = dataclasses.replace(
        frozen.score(engine, labelled, MAX_USERS),
        cold_item_rows=is_cold[engine.catalogue.locate(labelled["item_id"].to_pylist())],
    )
    sample = labelled.take(rng.permutation(len(labelled))[:CONTRIBUTION_ROWS])
    terms = logit_terms(engine, next(frozen.instances(engine, sample)))
    contributions = [Contribution(fields, float(np.abs(values).mean())) for fields, values in terms.items()]
    contributions = sorted((one for one in contributions if one.size), key=lambda one: -one.size)
    replay = live.replay(engine, later, repeats, MAX_MOMENTS, since=since) if later else None
    if learner:
        learner.finish()
    return Validation(
        engine.manifest.ranker,
        learner,
        len(split.validation),
        outcomes,
        replay.metrics() if replay else {},
        contributions,
    )
