"""What being shown an item adds to the click model: a target of its own, and the bias of the position."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from reelrank_training.arrays import Ints
from reelrank_training.encoding.log import Log
from reelrank_training.models.bags import tensors


class PositionBias(nn.Module):
    """A term of the logit for how much a place is looked at (Guo et al., 2019). Serving leaves it out."""

    def __init__(self, log: Log) -> None:
        super().__init__()
        self.log = log
        self.terms = nn.Parameter(torch.tensor(np.log(log.lift_by_place())).float())
        counts = torch.tensor(np.bincount(log.place)).float()
        counts[0] = 0
        self.shares = nn.Buffer(counts / counts.sum().clamp(min=1))

    def forward(self, rows: Ints) -> Tensor:
        """It is 0 on average, and for a row without a position."""
        (places,) = tensors([self.log.place[rows].astype(int)], self.terms.device)
        return (self.terms - self.terms @ self.shares)[places] * (places > 0)


class ResponseHead(nn.Module):
    """Whether a shown item got a like, where `probability` is the chance of something else.

    It reads the same embeddings, and starts out ignoring them. So responses move the embeddings only as
    far as they agree with them, and their low rate moves nothing.
    """

    def __init__(self, log: Log, inputs: int) -> None:
        super().__init__()
        self.log = log
        rate = (np.sum(log.liking[log.shown] > 0) + 1) / (log.shown.sum() + 2)
        self.bias = nn.Parameter(torch.tensor(float(rate)).logit())
        self.slope = nn.Parameter(torch.zeros(()))
        self.weights = nn.Parameter(torch.zeros(inputs, 1))

    def forward(self, raw: Tensor, pooled: Tensor, offsets: Tensor | float, rows: Ints) -> Tensor:
        """Each row's log loss."""
        logits = self.bias + self.slope * raw + (pooled.flatten(1) @ self.weights)[:, 0] + offsets
        (liked,) = tensors([self.log.liking[rows] > 0], raw.device)
        return binary_cross_entropy_with_logits(logits, liked.float(), reduction="none")
