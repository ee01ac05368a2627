"""Adam or plain SGD, over dense parameters and the rows of a table that a batch touched."""

from collections.abc import Iterable
from typing import Literal

import torch
from torch import Tensor, nn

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


class Optimizer:
    def __init__(
        self, kind: Literal["adam", "sgd"], table: Tensor, dense: Iterable[nn.Parameter], decay: float
    ) -> None:
        self.table = table
        self.dense_rate_share = DENSE_RATE_SHARES[kind]
        self.dense = [parameter for parameter in dense if parameter.numel()]
        self.rows = RowAdam(table) if kind == "adam" else None
        decay *= 1 if kind == "adam" else SGD_DECAY_SHARE
        groups = [
            {"params": [p for p in self.dense if p.ndim > 1], "weight_decay": decay},
            {"params": [p for p in self.dense if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, fused=True) if kind == "adam" else torch.optim.SGD(groups)

    def gradients(self, loss: Tensor, values: Tensor, group: ProcessGroup) -> Tensor:
        """Backpropagate this member's loss; return the group's gradient for the batch's table rows."""
        self.optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        assert values.grad is not None
        group.all_reduce([values.grad, *(p.grad for p in self.dense if p.grad is not None)])
        return values.grad

    def step(self, rows: Tensor, gradient: Tensor, rate: float, stiffness: Tensor | float = 0.0) -> None:
        """`stiffness` is the curvature of a penalty in the gradient. SGD takes that part implicitly."""
        for group in self.optimizer.param_groups:
            group["lr"] = rate * self.dense_rate_share
        if self.rows:
            direction = self.rows.direction(rows, gradient)
        else:
            direction = (gradient / (1 + rate * stiffness)).renorm(2, 0, SGD_ROW_NORM)
            nn.utils.clip_grad_norm_(self.dense, SGD_DENSE_NORM)
        self.optimizer.step()
        self.table.index_copy_(0, rows, self.table.index_select(0, rows).sub_(direction, alpha=rate))
