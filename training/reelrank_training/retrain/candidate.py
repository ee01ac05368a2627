"""Fit a candidate and have it judged."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec
from rich.console import Console
from rich.table import Table

from reelrank.bundle import files
from reelrank.bundle.verdict import Verdict
from reelrank.registry import Registry
from reelrank_training.arrays import Flags
from reelrank_training.data.feedback import labelled_rows
from reelrank_training.data.table import counted
from reelrank_training.pipeline import build_bundle
from reelrank_training.recipe import Recipe
from reelrank_training.report.page import write_report
from reelrank_training.retrain.fingerprint import DataFingerprint
from reelrank_training.retrain.gate import verdicts
from reelrank_training.retrain.gate.comparison import on_new_rows, on_older_rows
from reelrank_training.retrain.gate.contenders import Contenders
from reelrank_training.retrain.gate.holdout import Holdout, hold_out, older_sample
from reelrank_training.retrain.training_data import TrainingData
from reelrank_training.terminal import progress_bars


def _checks_table(verdict: Verdict) -> Table:
    table = Table("Rows", "Check", "Candidate", "Active", "May be worse by", "", title="The gate")
    for check in verdict.checks:
        figures = (f"{figure:.4f}" for figure in (check.candidate, check.active, check.allowance))
        table.add_row(check.rows, verdicts.LABELS[check.measure], *figures, "" if check.passed else "failed")
    return table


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
        rows, new = self.data.dataset.interactions, self.current.absent_from(self.earlier)
        holdout = hold_out(
            rows, labelled_rows(rows, self.data.dataset.schema), new, salt=len(self.earlier.keys)
        )
        if holdout.judged.any():
            verdict = self._trial(new, holdout, directory)
        else:
            verdict = verdicts.too_few_to_judge(int(new.sum()), self.active)
        if verdict.passed:
            self.console.print(f"Fitting on all {counted(len(new), 'row')}.")
            shutil.rmtree(directory)
            directory.mkdir()
            self._fit(self.data, self.current, directory)
            verdict = verdicts.with_evidence(self._on_older_rows(verdict, new, directory))
        self.console.print(_checks_table(verdict))
        with files.writing(directory):
            (directory / files.VERDICT).write_bytes(msgspec.json.encode(verdict))
            write_report(directory)
        return verdict

    def _trial(self, new: Flags, holdout: Holdout, directory: Path) -> Verdict:
        self.console.print(f"Fitting a trial without {holdout.held.sum():,} of the {new.sum():,} new rows.")
        part = self.data.where(~holdout.held)
        self._fit(
            part, DataFingerprint.of(part.dataset, self.recipe, part.withdrawn, part.sources), directory
        )
        self.console.print(f"Judging it against version {self.active}.")
        found = on_new_rows(self._contenders(directory), self.data, new, holdout)
        return verdicts.judge_new(found, self.data.received_at[new], self.active, int(holdout.judged.sum()))

    def _on_older_rows(self, verdict: Verdict, new: Flags, directory: Path) -> Verdict:
        """A night of impressions and clicks on lists says little of ratings, and nothing fair of rankings."""
        if not (older := older_sample(self.data, new)).any():
            return verdict
        contenders, was_ranked = (
            self._contenders(directory),
            any(one.rows == "live" for one in verdict.checks),
        )
        found = on_older_rows(contenders, self.data, new, older, with_rankings=not was_ranked)
        validated = contenders.active.engine.manifest.metrics.get("model", {})
        return verdicts.judge_older(verdict, found, validated, int(older.sum()))

    def _contenders(self, candidate: Path) -> Contenders:
        with self.registry.fetched(self.active) as active:
            return Contenders(candidate, active, self.data.dataset)

    def _fit(self, data: TrainingData, fingerprint: DataFingerprint, directory: Path) -> None:
        with progress_bars(self.console) as on_round, self.registry.fetched(self.active) as active:
            build_bundle(data.dataset, self.recipe, directory, self.as_of, on_round, earlier=active)
        with files.writing(directory):
            (directory / files.WITHDRAWN).write_bytes(msgspec.json.encode(data.withdrawn))
        fingerprint.write(directory)
