"""Fit a candidate and have it judged."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec
from rich.console import Console

from reelrank.bundle import files
from reelrank.bundle.verdict import Verdict
from reelrank.engine.engine import Engine
from reelrank.registry import Registry
from reelrank_training.arrays import Flags
from reelrank_training.data.table import counted
from reelrank_training.pipeline import build_bundle
from reelrank_training.recipe import Recipe
from reelrank_training.report.page import write_report
from reelrank_training.retrain.fingerprint import DataFingerprint
from reelrank_training.retrain.gate.comparison import CaughtUp, compare, held_out
from reelrank_training.retrain.gate.verdicts import judge, judge_untested
from reelrank_training.retrain.training_data import TrainingData
from reelrank_training.terminal import metrics_table, progress_bars


@dataclass(frozen=True)
class Candidate:
    """`earlier` is the fingerprint of the `active` version's data, and `current` that of `data`."""

    registry: Registry
    active: str
    earlier: DataFingerprint
    data: TrainingData
    current: DataFingerprint
    recipe: Recipe
    as_of: float
    console: Console

    def build(self, directory: Path) -> Verdict:
        """Leave an unsealed bundle: fitted on everything, or the trial fit that the gate rejected."""
        new = self.current.absent_from(self.earlier)
        held = held_out(self.data.dataset.interactions, new, salt=len(self.earlier.keys))
        if held.any():
            verdict = self._trial(new, held, directory)
        else:
            verdict = judge_untested(
                int(new.sum()), self.current.source_rows, self.earlier.source_rows, self.active
            )
        self.console.print(verdict.reason)
        if verdict.passed or not held.any():
            self.console.print(f"Fitting on all {counted(len(new), 'row')}.")
            shutil.rmtree(directory)
            directory.mkdir()
            self._fit(self.data, self.current, directory)
        with files.writing(directory):
            (directory / files.VERDICT).write_bytes(msgspec.json.encode(verdict))
            write_report(directory)
        return verdict

    def _trial(self, new: Flags, held: Flags, directory: Path) -> Verdict:
        self.console.print(f"Fitting a trial without {held.sum():,} of the {new.sum():,} new rows.")
        rest = self.data.where(~held)
        self._fit(
            rest, DataFingerprint.of(rest.dataset, self.recipe, rest.withdrawn, rest.source_rows), directory
        )
        self.console.print(f"Judging it against version {self.active}.")
        trial = Engine(directory)
        with self.registry.fetched(self.active) as fetched:
            active = CaughtUp(fetched, trial)
        comparison = compare(trial, active, self.data.where(held), self.recipe.seed)
        verdict = judge(comparison, self.data.received_at[new], self.active, int(held.sum()))
        self.console.print(metrics_table("On rows that neither has trained on", verdict.figures))
        return verdict

    def _fit(self, data: TrainingData, fingerprint: DataFingerprint, directory: Path) -> None:
        with progress_bars(self.console) as on_round:
            build_bundle(data.dataset, self.recipe, directory, self.as_of, on_round)
        with files.writing(directory):
            (directory / files.WITHDRAWN).write_bytes(msgspec.json.encode(data.withdrawn))
        fingerprint.write(directory)
