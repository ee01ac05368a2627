"""The click model's one embedding table, with a Gaussian belief about every number in it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn

from reelrank_training.arrays import Floats, Ints
from reelrank_training.encoding.corpus import Corpus

DIRECTIONS = 16
# Added to every count, so that small isolated groups do not take up the directions.
EXTRA_ROWS = 1.0
INITIAL_DEVIATION = 0.02
INITIAL_LINEAR_DEVIATION = 0.5
# Each prior is estimated as if its field had this many more rows at the initial deviation.
PRIOR_ROWS = 1.0
# Its centre counts this many more at zero, or a small field and its prior would drift off together.
CENTRING_ROWS = 10
# The prior's variance and the rows' depend on each other, and settle slowly where values are rare.
VARIANCE_STEPS = 5


class Covariates(NamedTuple):
    """What the priors know of each trained user and item before any label is read.

    A row says how often it occurs, then its place among who meets what.
    The places come from a truncated SVD of the user-item matrix, whose right vectors are `basis`.
    """

    users: Floats
    items: Floats
    basis: Floats

    @classmethod
    def of(cls, corpus: Corpus, rows: Ints, basis: Floats | None = None) -> "Covariates":
        """With the `basis` of fewer rows, the columns keep the meaning that they had there."""
        # What another model chose to show says nothing of where a user or an item lies.
        rows = rows[corpus.log.labelled[rows] | (corpus.log.liking[rows] != 0)]
        shape = (corpus.trained_users, corpus.trained_items)
        met = csr_array(
            (np.ones(len(rows), np.float32), (corpus.log.user[rows], corpus.log.item[rows])), shape
        )
        per_user, per_item = met.sum(1), met.sum(0)
        met = (
            diags_array((per_user + EXTRA_ROWS) ** -0.5) @ met @ diags_array((per_item + EXTRA_ROWS) ** -0.5)
        )
        if basis is None:
            # The first direction only repeats the counts.
            basis = randomized_svd(met, min(DIRECTIONS + 1, *shape), n_iter=4, random_state=0)[2][1:].T
        users = met @ basis
        items = met.T @ _unit(users, axis=0)
        return cls(_columns(per_user, users), _columns(per_item, items), basis)


def _unit(vectors: Floats, axis: int) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=axis, keepdims=True) + 1e-6))


def _columns(counts: Floats, places: Floats) -> Floats:
    frequency = np.log1p(counts) - np.average(np.log1p(counts), weights=counts)
    return np.column_stack([frequency, _unit(places, axis=1)]).astype(np.float32)


def knot_covariates(knots: int) -> Floats:
    """A numeric field's knots on a line, so that a trend is learned before any single knot's quirk."""
    return np.linspace(-1, 1, knots, dtype=np.float32)[:, None]


class GaussianTable(nn.Module):
    """Row i holds k factors and a linear term, each believed to be N(mean, variance).

    mean = covariates . loadings + own. Variational Bayes with a prior N(m, s) on `own`, per field and column,
    and the KL term weighed by b: `own` and the loadings follow the gradient, and the rest has a closed
    form, given the Fisher information F,

        variance = 1 / (1 / s + F / b),   m = average(own),   s = average((own - m)^2 + variance).

    So a rare value stays vague and near what its covariates suggest, and no penalty is tuned per field.
    """

    def __init__(
        self, sizes: Sequence[int], factors: int, covariates: Mapping[int, Floats], deviation: float
    ) -> None:
        """`covariates` describes runs of rows, by their first. The factors' priors start at `deviation`."""
        super().__init__()
        rows, columns = sum(sizes), factors + 1
        self.own = nn.Buffer(torch.randn(rows, columns) * INITIAL_DEVIATION)
        self.mean = nn.Buffer(self.own.clone())
        self.information = nn.Buffer(torch.zeros(rows, columns))
        self.field = nn.Buffer(torch.repeat_interleave(torch.tensor(sizes)))
        self.prior_weight = nn.Buffer(torch.tensor(1.0))
        deviations = torch.tensor([deviation] * factors + [INITIAL_LINEAR_DEVIATION])
        self.initial_variance = nn.Buffer(deviations**2)
        self.prior_mean = nn.Buffer(torch.zeros(len(sizes), columns))
        self.prior_variance = nn.Buffer(self.initial_variance.repeat(len(sizes), 1))
        self.covariates = covariates
        self.loadings = nn.ParameterList(
            torch.randn(run.shape[1], columns) * INITIAL_DEVIATION for run in covariates.values()
        )

    def _described(self, rows: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """For each run: its span among the sorted `rows`, their covariates, and the loadings."""
        numbers = rows.cpu().numpy()
        for (first, run), loadings in zip(self.covariates.items(), self.loadings, strict=True):
            span = slice(*numbers.searchsorted([first, first + len(run)]).tolist())
            yield span, torch.from_numpy(run.take(numbers[span] - first, axis=0)).to(rows.device), loadings

    @torch.no_grad()
    def means(self, rows: Tensor) -> Tensor:
        """What `mean` would hold for the sorted `rows`, if it were brought up to date."""
        means = self.own.index_select(0, rows)
        for span, covariates, loadings in self._described(rows):
            means[span].addmm_(covariates, loadings)
        return means

    def pass_to_loadings(self, rows: Tensor, gradient: Tensor) -> None:
        """Backpropagate from `means(rows)`. Autograd would copy all the rows once per run."""
        for span, covariates, loadings in self._described(rows):
            loadings.grad = covariates.T @ gradient[span]

    def variance(self, rows: Tensor) -> Tensor:
        precision = self.prior_variance.reciprocal().index_select(0, self.field.index_select(0, rows))
        return precision.addcdiv_(self.information.index_select(0, rows), self.prior_weight).reciprocal_()

    def prior_spring(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """An offset and a stiffness, whose product is the weighed KL term's gradient for `own`."""
        fields = self.field.index_select(0, rows)
        offsets = self.own.index_select(0, rows).sub_(self.prior_mean.index_select(0, fields))
        return offsets, (self.prior_weight / self.prior_variance).index_select(0, fields)

    def estimate_priors(self, rows: Tensor) -> None:
        fields, own = self.field[rows], self.own[rows]
        counts = torch.bincount(fields, minlength=len(self.prior_mean))[:, None] + PRIOR_ROWS

        def total(values: Tensor) -> Tensor:
            return torch.zeros_like(self.prior_mean).index_add_(0, fields, values)

        self.prior_mean[:] = total(own) / (counts + CENTRING_ROWS)
        spread = total((own - self.prior_mean[fields]) ** 2) + PRIOR_ROWS * self.initial_variance
        for _ in range(VARIANCE_STEPS):
            self.prior_variance[:] = (spread + total(self.variance(rows))) / counts
