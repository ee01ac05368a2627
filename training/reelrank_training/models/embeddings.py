"""The click model's one embedding table, with a Gaussian belief about every number in it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

INITIAL_DEVIATION = 0.02
INITIAL_PRIOR_DEVIATION = 0.1
INITIAL_LINEAR_DEVIATION = 0.3
# Each prior is estimated as if its field had this many more rows at the initial deviation.
PRIOR_ROWS = 1.0
# Its mean counts this many more at zero, or a small field and its prior would drift off together.
CENTRING_ROWS = 10


class GaussianTable(nn.Module):
    """Row i holds k factors and a linear term, each believed to be N(mean, variance).

    Variational Bayes with a prior N(m, s) per field and column, and the KL term weighed by b:
    the means follow the gradient, and the rest has a closed form, given the Fisher information F,

        variance = 1 / (1 / s + F / b),   m = average(mean),   s = average((mean - m)^2 + variance).

    So a rare value stays vague and near its field's prior, and no penalty has to be tuned per field.
    """

    mean: Tensor
    information: Tensor
    field: Tensor
    prior_mean: Tensor
    prior_variance: Tensor

    def __init__(self, sizes: Sequence[int], factors: int, prior_weight: float) -> None:
        super().__init__()
        self.prior_weight = prior_weight
        rows, columns = sum(sizes), factors + 1
        self.register_buffer("mean", torch.randn(rows, columns) * INITIAL_DEVIATION)
        self.register_buffer("information", torch.zeros(rows, columns))
        self.register_buffer("field", torch.repeat_interleave(torch.tensor(sizes)))
        self.register_buffer("prior_mean", torch.zeros(len(sizes), columns))
        self.register_buffer("prior_variance", torch.full((len(sizes), columns), INITIAL_PRIOR_DEVIATION**2))
        self.prior_variance[:, -1] = INITIAL_LINEAR_DEVIATION**2
        self.initial = self.prior_variance[0].clone()

    def variance(self, rows: Tensor) -> Tensor:
        return 1 / (1 / self.prior_variance[self.field[rows]] + self.information[rows] / self.prior_weight)

    def prior_gradient(self, rows: Tensor) -> Tensor:
        """The gradient of the weighed KL term with respect to the rows' means."""
        fields = self.field[rows]
        return self.prior_weight * (self.mean[rows] - self.prior_mean[fields]) / self.prior_variance[fields]

    def estimate_priors(self, rows: Tensor) -> None:
        fields, means = self.field[rows], self.mean[rows]
        counts = torch.bincount(fields, minlength=len(self.prior_mean))[:, None] + PRIOR_ROWS

        def total(values: Tensor) -> Tensor:
            return torch.zeros_like(self.prior_mean).index_add_(0, fields, values)

        self.prior_mean = total(means) / (counts + CENTRING_ROWS)
        spread = total((means - self.prior_mean[fields]) ** 2 + self.variance(rows))
        self.prior_variance = (spread + PRIOR_ROWS * self.initial) / counts
