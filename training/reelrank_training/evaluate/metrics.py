"""Figures from per-row predictions and per-user rankings, whoever made them."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from sklearn.metrics import roc_auc_score

from reelrank_training.arrays import Flags, Floats, Ints

TOP = 10
BINS = 10
Figures = dict[str, float]


class CalibrationBin(Struct, frozen=True):
    predicted: float
    observed: float
    rows: int


@dataclass(frozen=True)
class RowOutcomes:
    """One entry per row. A missing rating, real or expected, is NaN."""

    clicked: Flags
    probability: Floats
    rating: Floats
    expected_rating: Floats

    def where(self, kept: Flags) -> "RowOutcomes":
        return RowOutcomes(
            self.clicked[kept], self.probability[kept], self.rating[kept], self.expected_rating[kept]
        )

    def log_losses(self) -> Floats:
        return -np.log(np.maximum(np.where(self.clicked, self.probability, 1 - self.probability), 1e-6))

    def calibration_bins(self) -> list[CalibrationBin]:
        """Equally full bins of the probability, which tell rows apart at any click rate."""
        if not len(self.probability):
            return []
        edges = np.quantile(self.probability, np.arange(1, BINS) / BINS)
        return self._binned(np.searchsorted(edges, self.probability))

    def _binned(self, bins: Ints) -> list[CalibrationBin]:
        members = [bins == number for number in np.unique(bins)]
        return [
            CalibrationBin(float(self.probability[m].mean()), float(self.clicked[m].mean()), int(m.sum()))
            for m in members
        ]

    def figures(self) -> Figures:
        """A figure that these rows cannot give is left out."""
        figures: Figures = {"rows": len(self.clicked)}
        if not len(self.clicked):
            return figures
        if 0 < self.clicked.mean() < 1:
            figures["auc"] = float(roc_auc_score(self.clicked, self.probability))
        figures["log_loss"] = float(self.log_losses().mean())
        equally_wide = self._binned(np.minimum((self.probability * BINS).astype(int), BINS - 1))
        gaps = [abs(one.predicted - one.observed) * one.rows for one in equally_wide]
        figures["ece"] = sum(gaps) / len(self.clicked)
        errors = self.rating - self.expected_rating
        if not np.isnan(errors).all():
            figures["rmse"] = float(np.sqrt(np.nanmean(errors**2)))
        return figures


@dataclass(frozen=True)
class RankOutcomes:
    """One entry per user who liked something."""

    ndcg: Floats
    recall: Floats
    tops: Sequence[Sequence[Hashable]]
    catalogue_size: int

    @classmethod
    def of(
        cls, tops: Sequence[Sequence[Hashable]], liked: Sequence[Collection[Hashable]], catalogue_size: int
    ) -> "RankOutcomes":
        hits = np.zeros((len(tops), TOP))
        for row, top, wanted in zip(hits, tops, liked, strict=True):
            row[: len(top)] = [item in wanted for item in top]
        counts = np.array([len(wanted) for wanted in liked], int)
        discounts = 1 / np.log2(np.arange(TOP) + 2)
        ideal = discounts.cumsum()[np.minimum(counts, TOP) - 1]
        return cls(hits @ discounts / ideal, hits.sum(1) / counts, tops, catalogue_size)

    def where(self, kept: Flags) -> "RankOutcomes":
        tops = [self.tops[at] for at in np.flatnonzero(kept).tolist()]
        return RankOutcomes(self.ndcg[kept], self.recall[kept], tops, self.catalogue_size)

    def figures(self) -> Figures:
        if not self.tops:
            return {}
        return {
            "users": len(self.tops),
            f"ndcg@{TOP}": float(self.ndcg.mean()),
            f"recall@{TOP}": float(self.recall.mean()),
            "coverage": len({item for top in self.tops for item in top}) / self.catalogue_size,
        }


@dataclass(frozen=True)
class Outcomes:
    """A model beside most-liked on the same rows and users. Cold means absent from the training rows."""

    rows: RowOutcomes
    cold_user_rows: Flags
    cold_item_rows: Flags
    ranking: RankOutcomes
    most_liked: RankOutcomes
    cold_rankings: Flags

    def metrics(self) -> dict[str, Figures]:
        """By contender or segment, then by name. Empty segments are left out."""
        warm = ~(self.cold_user_rows | self.cold_item_rows)
        groups = {
            "model": self.rows.figures() | self.ranking.figures(),
            "most_liked": self.most_liked.figures(),
            "warm": self.rows.where(warm).figures() | self.ranking.where(~self.cold_rankings).figures(),
            "cold_users": self.rows.where(self.cold_user_rows).figures()
            | self.ranking.where(self.cold_rankings).figures(),
            "cold_items": self.rows.where(self.cold_item_rows).figures(),
        }
        return {
            name: figures for name, figures in groups.items() if figures.get("rows") or figures.get("users")
        }
