"""Adam or plain SGD, over dense parameters and the rows of a table that a batch touched."""

from collections.abc import Iterable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from reelrank_training.train.process_group import ProcessGroup

BETAS = (0.9, 0.99)
EPSILON = 1e-12
# Every step moves the dense parameters, so they take smaller steps than the rows.
DENSE_RATE_SHARES = {"adam": 0.3, "sgd": 0.2}
# SGD needs a high rate for rare rows. Clipping their gradients keeps the common ones from overshooting.
SGD_ROW_NORM, SGD_DENSE_NORM = 0.01, 0.3
# Decay is per unit of rate, and SGD's rates are some hundred times Adam's.
SGD_DECAY_SHARE = 0.005


class RowAdam:
    """Adam with a clock per row, so that a step costs nothing for the rows that it does not touch."""

    def __init__(self, table: Tensor) -> None:
        self.moments = table.new_zeros(len(table), 2, table.shape[1])
        self.steps = table.new_zeros(len(table), 1)

    def direction(self, rows: Tensor, gradient: Tensor) -> Tensor:
        moments, steps = self.moments.index_select(0, rows), self.steps.index_select(0, rows) + 1
        first = moments[:, 0].lerp_(gradient, 1 - BETAS[0])
        second = moments[:, 1].lerp_(gradient.square(), 1 - BETAS[1])
        self.moments.index_copy_(0, rows, moments)
        self.steps.index_copy_(0, rows, steps)
        correction = (1 - BETAS[1] ** steps).sqrt() / (1 - BETAS[0] ** steps)
        return (second + EPSILON**2).rsqrt_().mul_(first).mul_(correction)


class _DenseAdamW:
    """`torch.optim.AdamW`'s own step. The class would import the compiler, which takes seconds."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self._states = {
            one: (torch.zeros_like(one), torch.zeros_like(one), one.new_zeros(())) for one in parameters
        }

    def step(self, parameters: list[Tensor], rate: float, decay: float) -> None:
        gradients = [one.grad for one in parameters if one.grad is not None]
        firsts, seconds, steps = ([self._states[one][at] for one in parameters] for at in range(3))
        adamw(
            *(parameters, gradients, firsts, seconds, [], steps),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=decay,
            eps=1e-8,
            maximize=False,
        )


class Optimizer:
    def __init__(
        self, kind: Literal["adam", "sgd"], table: Tensor, dense: Iterable[nn.Parameter], decay: float
    ) -> None:
        self.table = table
        self.dense_rate_share = DENSE_RATE_SHARES[kind]
        self.dense: list[Tensor] = [parameter for parameter in dense if parameter.numel()]
        self._adam = (RowAdam(table), _DenseAdamW(self.dense)) if kind == "adam" else None
        self._decay = decay if kind == "adam" else decay * SGD_DECAY_SHARE

    def gradients(self, loss: Tensor, values: Tensor, group: ProcessGroup) -> Tensor:
        """Backpropagate this member's loss; return the group's gradient for the batch's table rows."""
        for parameter in self.dense:
            parameter.grad = None
        loss.backward()  # type: ignore[no-untyped-call]
        assert values.grad is not None
        group.all_reduce([values.grad, *(p.grad for p in self.dense if p.grad is not None)])
        return values.grad

    @torch.no_grad()
    def step(self, rows: Tensor, gradient: Tensor, rate: float, stiffness: Tensor | float = 0.0) -> None:
        """`stiffness` is the curvature of a penalty in the gradient. SGD takes that part implicitly."""
        dense_rate, moved = rate * self.dense_rate_share, [p for p in self.dense if p.grad is not None]
        if self._adam:
            direction = self._adam[0].direction(rows, gradient)
            self._adam[1].step([p for p in moved if p.ndim > 1], dense_rate, self._decay)
            self._adam[1].step([p for p in moved if p.ndim <= 1], dense_rate, 0)
        else:
            direction = (gradient / (1 + rate * stiffness)).renorm(2, 0, SGD_ROW_NORM)
            nn.utils.clip_grad_norm_(moved, SGD_DENSE_NORM)
            for one in moved:
                assert one.grad is not None
                one.sub_(one * (self._decay * (one.ndim > 1)) + one.grad, alpha=dense_rate)
        self.table.index_copy_(0, rows, self.table.index_select(0, rows).sub_(direction, alpha=rate))
