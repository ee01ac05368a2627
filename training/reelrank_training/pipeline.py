"""From a loaded data set to a bundle."""

import time
from pathlib import Path

import msgspec
import numpy as np

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest, new_version
from reelrank.engine.assemble import assemble
from reelrank.errors import DataError
from reelrank_training.data.dataset import Dataset
from reelrank_training.encoding.corpus import Corpus, encode_dataset
from reelrank_training.encoding.records import item_records, user_records
from reelrank_training.export import BATCH_SIZES, check_parity, query_feed, write_graphs
from reelrank_training.models.ensemble import ModelOptions
from reelrank_training.recipe import Recipe
from reelrank_training.report.page import write_report
from reelrank_training.summary import TRAINING_SUMMARY, DataSummary, TrainingSummary
from reelrank_training.train.click_learner import FeatureDropout, labelled
from reelrank_training.train.fit import Fitted, fit_models
from reelrank_training.train.loop import OnRound
from reelrank_training.train.process_group import ProcessGroup, choose_device


def _quiet(stage: str, done: int, total: int) -> None:
    pass


def build_bundle(
    dataset: Dataset,
    recipe: Recipe,
    directory: Path,
    as_of: float,
    on_round: OnRound = _quiet,
    group: ProcessGroup | None = None,
) -> Manifest:
    """Fit, and leave an unsealed bundle in `directory`. `as_of` is the time just before the data was read.

    In a group, the leader calls this and the others call `assist`.
    """
    began, options = time.monotonic(), ModelOptions.of(recipe)
    corpus, fitted = _fit(dataset, recipe, group or ProcessGroup(choose_device(options.device)), on_round)
    on_round("export", 0, 1)
    rng = np.random.default_rng(recipe.seed)
    sample = labelled(corpus, rng.integers(len(corpus.log), size=max(BATCH_SIZES)), rng)
    requests = FeatureDropout(corpus, rng)(sample)
    models, findings = fitted.models, fitted.findings
    with files.writing(directory):
        manifest = Manifest(
            version=new_version(),
            as_of=as_of,
            model=options.kind,
            schema=corpus.schema,
            layout=corpus.layout,
            graphs=write_graphs(directory, models, requests),
            calibration=findings.calibration,
            blend=findings.blend,
            counts={"rows": len(corpus.log), "users": len(corpus.users), "items": len(corpus.items)},
            metrics=findings.outcomes.metrics(),
            recipe=msgspec.json.decode(msgspec.json.encode(recipe)),
        )
        difference = check_parity(directory, models, requests)
        assemble(
            directory,
            manifest,
            corpus.vocabulary,
            item_records(corpus),
            user_records(corpus),
            models.ease.arrays(),
            query_feed(requests),
        )
        summary = TrainingSummary(
            data=_data_summary(corpus, fitted.validation_rows, dataset.notes),
            curves=fitted.curves,
            calibration=findings.outcomes.rows.calibration_bins(),
            metrics=manifest.metrics,
            contributions=findings.contributions,
            export_difference=difference,
            seconds=time.monotonic() - began,
        )
        (directory / TRAINING_SUMMARY).write_bytes(msgspec.json.encode(summary))
        write_report(directory)
    on_round("export", 1, 1)
    return manifest


def assist(dataset: Dataset, recipe: Recipe, group: ProcessGroup) -> None:
    """Do one member's part of the leader's fit, and write nothing."""
    _fit(dataset, recipe, group, _quiet)


def _fit(dataset: Dataset, recipe: Recipe, group: ProcessGroup, on_round: OnRound) -> tuple[Corpus, Fitted]:
    if len(dataset.interactions) < 2:
        raise DataError(f"{recipe.sources.data}: a fit needs at least 2 rows, one of them for validation")
    options = ModelOptions.of(recipe)
    corpus = encode_dataset(dataset, options.history_length, recipe.seed)
    return corpus, fit_models(corpus, options, recipe.seed, group, on_round)


def _data_summary(corpus: Corpus, validation_rows: int, notes: tuple[str, ...]) -> DataSummary:
    log = corpus.log
    return DataSummary(
        rows=len(log),
        users=len(corpus.users),
        items=len(corpus.items),
        validation_rows=validation_rows,
        click_share=float(log.clicked.mean()),
        period=(float(log.time.min()), float(log.time.max())) if corpus.schema.timed else None,
        notes=notes,
    )
