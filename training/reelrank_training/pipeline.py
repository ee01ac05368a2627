"""From a loaded data set to a bundle."""

import tempfile
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest, new_version
from reelrank.engine.assemble import assemble
from reelrank.errors import DataError
from reelrank_training.data.dataset import Dataset
from reelrank_training.encoding.corpus import Corpus, encode_dataset
from reelrank_training.encoding.records import item_records, user_records
from reelrank_training.export import BATCH_SIZES, check_parity, write_graphs
from reelrank_training.models.content import content_arrays
from reelrank_training.models.ensemble import ModelOptions
from reelrank_training.models.fatigue import fatigue_arrays
from reelrank_training.recipe import Recipe
from reelrank_training.report.page import write_report
from reelrank_training.search_files import write_search_files
from reelrank_training.summary import TRAINING_SUMMARY, DataSummary, TrainingSummary
from reelrank_training.train.click_learner import FeatureDropout, labelled
from reelrank_training.train.fit import Fitted, fit_models
from reelrank_training.train.loop import OnRound
from reelrank_training.train.process_group import ProcessGroup, choose_device
from reelrank_training.train.statistics import recent, repeat_share
from reelrank_training.train.untrained import NOBODY, untrained
from reelrank_training.train.validation import Validation, validate


def _quiet(stage: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class _Exporter:
    corpus: Corpus
    recipe: Recipe
    as_of: float

    @cached_property
    def _repeat_share(self) -> float:
        return repeat_share(self.corpus)

    @cached_property
    def _content(self) -> dict[str, NDArray[np.generic]]:
        return content_arrays(self.corpus)

    def write(self, directory: Path, fitted: Fitted) -> tuple[Manifest, float]:
        """A bundle that knows the training rows of `fitted`, and its largest difference from PyTorch."""
        corpus, rng = self.corpus, np.random.default_rng(self.recipe.seed)
        sample = labelled(corpus, rng.integers(len(corpus.log), size=max(BATCH_SIZES)), rng)
        requests = FeatureDropout(corpus, rng)(sample)
        rows = fitted.split.train
        arrays = fitted.models.ease.arrays() | self._content
        arrays |= fatigue_arrays(corpus, rows) | dict(zip(files.RECENT, recent(corpus, rows), strict=True))
        manifest = Manifest(
            version=new_version(),
            as_of=self.as_of,
            model=ModelOptions.of(self.recipe).kind,
            schema=corpus.schema,
            layout=corpus.layout,
            graphs=write_graphs(directory, fitted.models, requests),
            calibration=fitted.calibration,
            log_end=float(corpus.log.time[rows].max()) if len(rows) else None,
            repeat_share=self._repeat_share,
            counts={
                "rows": len(rows),
                "users": len(corpus.users) - (not len(rows)),
                "items": len(corpus.items),
            },
            recipe=msgspec.json.decode(msgspec.json.encode(self.recipe)),
        )
        difference = check_parity(directory, fitted.models, requests)
        items, users = item_records(corpus), user_records(corpus, fitted.split)
        users = (user for user in users if user[0] != NOBODY)
        assemble(directory, manifest, corpus.vocabulary, items, users, arrays)
        return manifest, difference


def build_bundle(
    dataset: Dataset,
    recipe: Recipe,
    directory: Path,
    as_of: float,
    on_round: OnRound = _quiet,
    group: ProcessGroup | None = None,
    earlier: Path | None = None,
) -> Manifest:
    """Fit, and leave an unsealed bundle in `directory`. `as_of` is the time just before the data was read.

    `earlier` is the bundle that is being retrained.
    In a group, the leader calls this and the others call `assist`.
    """
    began, options = time.monotonic(), ModelOptions.of(recipe)
    if not (recipe.sources.logs or len(dataset.interactions)):
        corpus, blank = untrained(dataset, options)
        with files.writing(directory):
            write_search_files(directory, corpus, recipe.seed, options.text_model, earlier, on_round)
            return _Exporter(corpus, recipe, as_of).write(directory, blank)[0]
    corpus = _encoded(dataset, recipe)
    exporter = _Exporter(corpus, recipe, as_of)
    with files.writing(directory):
        write_search_files(directory, corpus, recipe.seed, options.text_model, earlier, on_round)
    search_files = list(directory.iterdir())

    def validated(trial: Fitted) -> Validation:
        on_round("validation", 0, 1)
        with files.writing(directory), tempfile.TemporaryDirectory(dir=directory) as folder:
            for path in search_files:
                Path(folder, path.name).symlink_to(path.absolute())
            exporter.write(Path(folder), trial)
            found = validate(Path(folder), dataset, corpus, trial.split, recipe.seed)
        on_round("validation", 1, 1)
        return found

    group = group or ProcessGroup(choose_device(options.device))
    fitted, validation = fit_models(corpus, options, recipe.seed, group, on_round, validated)
    on_round("export", 0, 1)
    with files.writing(directory):
        manifest, difference = exporter.write(directory, fitted)
        if validation.learner:
            validation.learner.write(directory)
        manifest = replace(
            manifest,
            ranker=validation.ranker,
            metrics=validation.outcomes.metrics(),
            replay=validation.replay,
        )
        files.write_manifest(directory, manifest)
        summary = TrainingSummary(
            data=_data_summary(corpus, validation.rows, dataset.notes),
            curves=fitted.curves,
            calibration=validation.outcomes.rows.calibration_bins(),
            metrics=manifest.metrics,
            contributions=validation.contributions,
            export_difference=difference,
            seconds=time.monotonic() - began,
        )
        (directory / TRAINING_SUMMARY).write_bytes(msgspec.json.encode(summary))
        write_report(directory)
    on_round("export", 1, 1)
    return manifest


def assist(dataset: Dataset, recipe: Recipe, group: ProcessGroup) -> None:
    """Do one member's part of the leader's fit, and write nothing."""
    fit_models(_encoded(dataset, recipe), ModelOptions.of(recipe), recipe.seed, group, _quiet, lambda _: None)


def _encoded(dataset: Dataset, recipe: Recipe) -> Corpus:
    if len(dataset.interactions) < 2:
        raise DataError(f"{recipe.sources.data}: a fit needs at least 2 rows, one of them for validation")
    return encode_dataset(dataset, ModelOptions.of(recipe).history_length, recipe.seed)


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
