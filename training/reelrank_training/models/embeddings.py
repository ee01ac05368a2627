"""The click model's one embedding table, with a Gaussian belief about every number in it."""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn

from reelrank_training.arrays import Floats

INITIAL_DEVIATION = 0.02
INITIAL_LINEAR_DEVIATION = 0.5
# Each prior is estimated as if its field had this many more rows at the initial deviation.
PRIOR_ROWS = 1.0
# Its centre counts this many more at zero, or a small field and its prior would drift off together.
CENTRING_ROWS = 10
# The prior's variance and the rows' depend on each other, and settle slowly where values are rare.
VARIANCE_STEPS = 5


class GaussianTable(nn.Module):
    """Row i holds k factors and a linear term, each believed to be N(mean, variance).

    mean = traits . loadings + own. Variational Bayes with a prior N(m, s) on `own`, per field and column,
    and the KL term weighed by b: `own` and the loadings follow the gradient, and the rest has a closed
    form, given the Fisher information F,

        variance = 1 / (1 / s + F / b),   m = average(own),   s = average((own - m)^2 + variance).

    So a rare value stays vague and near what its traits suggest, and no penalty is tuned per field.
    """

    own: Tensor
    mean: Tensor
    information: Tensor
    field: Tensor
    prior_weight: Tensor
    prior_mean: Tensor
    prior_variance: Tensor
    initial_variance: Tensor

    def __init__(
        self, sizes: Sequence[int], factors: int, traits: Mapping[int, Floats], deviation: float
    ) -> None:
        """`traits` describes runs of rows, by their first. The factors' priors start at `deviation`."""
        super().__init__()
        rows, columns = sum(sizes), factors + 1
        self.register_buffer("own", torch.randn(rows, columns) * INITIAL_DEVIATION)
        self.register_buffer("mean", self.own.clone())
        self.register_buffer("information", torch.zeros(rows, columns))
        self.register_buffer("field", torch.repeat_interleave(torch.tensor(sizes)))
        self.register_buffer("prior_weight", torch.tensor(1.0))
        deviations = torch.tensor([deviation] * factors + [INITIAL_LINEAR_DEVIATION])
        self.register_buffer("initial_variance", deviations**2)
        self.register_buffer("prior_mean", torch.zeros(len(sizes), columns))
        self.register_buffer("prior_variance", self.initial_variance.repeat(len(sizes), 1))
        self.traits = traits
        self.loadings = nn.ParameterList(
            torch.randn(run.shape[1], columns) * INITIAL_DEVIATION for run in traits.values()
        )

    def _described(self, rows: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """For each run: its span among the sorted `rows`, their traits, and the loadings."""
        numbers = rows.cpu().numpy()
        for (first, run), loadings in zip(self.traits.items(), self.loadings, strict=True):
            span = slice(*numbers.searchsorted([first, first + len(run)]).tolist())
            yield span, torch.from_numpy(run.take(numbers[span] - first, axis=0)).to(rows.device), loadings

    @torch.no_grad()
    def means(self, rows: Tensor) -> Tensor:
        """What `mean` would hold for the sorted `rows`, if it were brought up to date."""
        means = self.own.index_select(0, rows)
        for span, traits, loadings in self._described(rows):
            means[span].addmm_(traits, loadings)
        return means

    def pass_to_loadings(self, rows: Tensor, gradient: Tensor) -> None:
        """Backpropagate from `means(rows)`. Autograd would copy all the rows once per run."""
        for span, traits, loadings in self._described(rows):
            loadings.grad = traits.T @ gradient[span]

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

        self.prior_mean = total(own) / (counts + CENTRING_ROWS)
        spread = total((own - self.prior_mean[fields]) ** 2) + PRIOR_ROWS * self.initial_variance
        for _ in range(VARIANCE_STEPS):
            self.prior_variance = (spread + total(self.variance(rows))) / counts
