"""One likelihood for ratings and clicks."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from reelrank_training.arrays import Flags, Floats

MAX_LEVELS = 20
# Stands in for an infinite cut: the sigmoid is flat there, and the gradient stays finite.
FAR = 1000.0


class OrdinalLoss(nn.Module):
    """The cumulative logit model: P(rating >= level j) = sigmoid(raw - cut_j), with rising cuts.

    The cut at the click threshold is 0, so P(click) = sigmoid(raw). Every label is an interval between
    two cuts: a rating lies between neighbours, a bare click above 0, a bare non-click below it. Without
    ratings this is the log loss.
    """

    def __init__(self, ratings: Floats, click_threshold: float | None) -> None:
        super().__init__()
        rated = ratings[~np.isnan(ratings)]
        threshold = click_threshold or 0.0
        values = np.unique(rated)
        if len(values) > MAX_LEVELS:
            values = np.unique(np.quantile(rated, np.linspace(0, 1, MAX_LEVELS + 1)[:-1], method="lower"))
        # A level runs from one edge up to the next.
        self.edges = np.concatenate(
            [values[values < threshold][1:], [threshold], values[values >= threshold][1:]]
        )
        self.click_cut = int(np.searchsorted(self.edges, threshold))
        levels = np.searchsorted(self.edges, rated, side="right")
        counts = np.bincount(levels, minlength=len(self.edges) + 1)
        totals = np.bincount(levels, rated, len(counts))
        self.level_ratings = np.where(counts, totals / np.maximum(counts, 1), threshold)
        below = np.cumsum(counts + 1)[:-1] / np.sum(counts + 1)
        self.log_gaps = nn.Parameter(torch.tensor(below).logit().diff().log().float())

    def cuts(self) -> Tensor:
        rising = torch.cat([self.log_gaps.new_zeros(1), self.log_gaps.exp().cumsum(0)])
        return rising - rising[self.click_cut]

    def forward(self, raw: Tensor, ratings: Floats, clicked: Flags) -> Tensor:
        """Each row's negative log likelihood."""
        level = np.searchsorted(self.edges, ratings, side="right")
        bare, click = np.isnan(ratings), self.click_cut + 1
        lower_index = np.where(bare, np.where(clicked, click, 0), level)
        upper_index = np.where(bare, np.where(clicked, len(self.edges) + 1, click), level + 1)
        cuts = torch.cat([raw.new_tensor([-FAR]), self.cuts(), raw.new_tensor([FAR])])
        lower, upper = (
            cuts.index_select(0, torch.from_numpy(i).to(raw.device)) for i in (lower_index, upper_index)
        )
        # sigmoid(a) - sigmoid(b) = sigmoid(a) sigmoid(-b) (1 - exp(b - a)), which cannot underflow.
        return -(logsigmoid(raw - lower) + logsigmoid(upper - raw) + torch.log(-torch.expm1(lower - upper)))

    @torch.no_grad()
    def expected_rating(self, logits: Floats) -> Floats:
        reached = torch.sigmoid(torch.from_numpy(logits)[:, None] - self.cuts().cpu()).numpy()
        return np.asarray(self.level_ratings[0] + reached @ np.diff(self.level_ratings))
