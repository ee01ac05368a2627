"""Fit a candidate and have it judged."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec
from rich.console import Console
from rich.table import Table

from reelrank.bundle import files
from reelrank.bundle.verdict import Verdict
from reelrank.registry import Registry
from reelrank_training.arrays import Flags
from reelrank_training.data.table import counted
from reelrank_training.pipeline import build_bundle
from reelrank_training.recipe import Recipe
from reelrank_training.report.page import write_report
from reelrank_training.retrain.fingerprint import DataFingerprint
from reelrank_training.retrain.gate.comparison import (
    Contender,
    capped,
    compare,
    compare_live,
    held_out,
    latest,
    older_sample,
)
from reelrank_training.retrain.gate.verdicts import MEASURES, judge, judge_older, too_few_to_judge
from reelrank_training.retrain.training_data import TrainingData
from reelrank_training.terminal import progress_bars


def _checks_table(verdict: Verdict) -> Table:
    table = Table("Rows", "Check", "Candidate", "Active", "May be worse by", "", title="The gate")
    for check in verdict.checks:
        figures = (f"{figure:.4f}" for figure in (check.candidate, check.active, check.allowance))
        table.add_row(check.rows, MEASURES[check.measure].label, *figures, "" if check.passed else "failed")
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
        new = self.current.absent_from(self.earlier)
        end = latest(self.data, new)
        held = held_out(self.data.dataset.interactions, new, salt=len(self.earlier.keys)) | end
        if capped(self.data, held).any():
            verdict = self._trial(new, held, end, directory)
        else:
            verdict = too_few_to_judge(int(new.sum()), self.active)
        if verdict.passed:
            self.console.print(f"Fitting on all {counted(len(new), 'row')}.")
            shutil.rmtree(directory)
            directory.mkdir()
            self._fit(self.data, self.current, directory)
            if (older := older_sample(self.data, new)).any():
                verdict = self._on_older_rows(verdict, new, older, directory)
        self.console.print(_checks_table(verdict))
        with files.writing(directory):
            (directory / files.VERDICT).write_bytes(msgspec.json.encode(verdict))
            write_report(directory)
        return verdict

    def _trial(self, new: Flags, held: Flags, end: Flags, directory: Path) -> Verdict:
        self.console.print(f"Fitting a trial without {held.sum():,} of the {new.sum():,} new rows.")
        self._fit_on(~held, directory)
        self.console.print(f"Judging it against version {self.active}.")
        with self.registry.fetched(self.active) as active:
            pair = self._contenders(directory, active, newer=new & ~held)
        judged = capped(self.data, held)
        comparison = compare(*pair, self.data.where(judged), self.recipe.seed)
        replayed = self.data.dataset.interactions.filter(capped(self.data, end & ~self.data.prompted))
        live = compare_live(*pair, replayed)
        return judge(comparison, self.data.received_at[new], self.active, int(judged.sum()), live)

    def _on_older_rows(self, verdict: Verdict, new: Flags, older: Flags, directory: Path) -> Verdict:
        """Both versions have trained on these rows, so a loss may be no more than less memorising.

        Two more fits without them, with the new rows and without, settle that.
        """

        def judged(candidate: Path, active: Path, trained: bool) -> Verdict:
            pair = self._contenders(candidate, active, newer=new, hidden=older)
            return judge_older(verdict, compare(*pair, self.data.where(older), self.recipe.seed), trained)

        with self.registry.fetched(self.active) as active:
            if (first := judged(directory, active, trained=True)).passed:
                return first
        self.console.print(f"{first.reason} Fitting twice without those rows, to be sure.")
        with tempfile.TemporaryDirectory() as with_new, tempfile.TemporaryDirectory() as without_new:
            self._fit_on(~older, Path(with_new))
            self._fit_on(~older & ~new, Path(without_new))
            return judged(Path(with_new), Path(without_new), trained=False)

    def _contenders(
        self, candidate: Path, active: Path, newer: Flags, hidden: Flags | None = None
    ) -> tuple[Contender, Contender]:
        rows = self.data.dataset.interactions
        unseen = rows[:0] if hidden is None else rows.filter(hidden)
        ours, theirs = Contender(candidate, unseen), Contender(active, unseen)
        theirs.catch_up(ours, rows.filter(newer))
        return ours, theirs

    def _fit_on(self, rows: Flags, directory: Path) -> None:
        part = self.data.where(rows)
        self._fit(
            part, DataFingerprint.of(part.dataset, self.recipe, part.withdrawn, part.sources), directory
        )

    def _fit(self, data: TrainingData, fingerprint: DataFingerprint, directory: Path) -> None:
        with progress_bars(self.console) as on_round:
            build_bundle(data.dataset, self.recipe, directory, self.as_of, on_round)
        with files.writing(directory):
            (directory / files.WITHDRAWN).write_bytes(msgspec.json.encode(data.withdrawn))
        fingerprint.write(directory)
