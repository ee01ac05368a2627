"""Put the held-out rows to a bundle that has not seen them: learn the blend, and take the figures."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from reelrank.bundle import files
from reelrank.bundle.manifest import Blend
from reelrank.engine.engine import Engine
from reelrank.engine.explain import logit_terms
from reelrank_training.data.dataset import Dataset
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.log import LEAST_UNPROMPTED
from reelrank_training.encoding.split import Split
from reelrank_training.evaluate import frozen, live
from reelrank_training.evaluate.metrics import Figures, Outcomes
from reelrank_training.summary import Contribution
from reelrank_training.train.blend import Worths, learn_blend

MAX_ROWS, MAX_USERS, MAX_MOMENTS, CONTRIBUTION_ROWS = 20_000, 1000, 2500, 1000


class Validation(NamedTuple):
    blend: Blend
    rows: int
    outcomes: Outcomes
    # By contender. Empty for a log that could not be cut at one moment.
    replay: dict[str, Figures]
    contributions: list[Contribution]


def _worths(dataset: Dataset, corpus: Corpus, split: Split) -> Worths:
    """A like on a list would teach the blend to repeat that list, so it counts only if others are few."""
    log, likes = corpus.log, split.validation[corpus.log.clicked[split.validation]]
    rows = np.setdiff1d(likes, log.unprompted(likes))
    others_are_few = (len(likes) - len(rows)) * min(1, MAX_MOMENTS / max(len(likes), 1)) < LEAST_UNPROMPTED
    placed = dataset.interactions.take(corpus.source_rows[rows])
    pairs = zip(placed["user_id"].to_pylist(), placed["item_id"].to_pylist(), strict=True)
    return dict(zip(pairs, (log.place_weights(rows) * others_are_few).tolist(), strict=True))


def validate(directory: Path, dataset: Dataset, corpus: Corpus, split: Split, seed: int) -> Validation:
    rng, engine = np.random.default_rng(seed), Engine(directory)
    # Whole users at random, since a ranking is judged by all that its user liked.
    rows = split.validation[corpus.log.labelled[split.validation]]
    rows = rows if len(rows) else split.validation
    places = rng.permutation(corpus.trained_users)[corpus.log.user[rows]]
    rows = rows[places.argsort(kind="stable")][:MAX_ROWS]
    held_out = dataset.interactions.take(corpus.source_rows[rows])
    later = None if split.later is None else dataset.interactions.take(corpus.source_rows[split.later])
    repeats = frozen.has_repeats(engine, held_out)
    moments = (
        live.moments(engine, later, MAX_MOMENTS) if later else frozen.moments(engine, held_out, MAX_USERS)
    )
    blend = learn_blend(engine, moments, _worths(dataset, corpus, split), repeats, rng)
    files.write_manifest(directory, replace(engine.manifest, blend=blend))

    engine, labelled = Engine(directory), frozen.with_non_clicks(engine, held_out, rng)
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
    replay = live.replay(engine, later, repeats, MAX_MOMENTS).metrics() if later else {}
    return Validation(blend, len(split.validation), outcomes, replay, contributions)
