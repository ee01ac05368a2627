"""Sparse item-to-item weights, in closed form."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import nn

from reelrank.bundle import files
from reelrank.features.history import FIRST_ITEM
from reelrank_training.arrays import Floats, Ints
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.split import Split
from reelrank_training.models.two_tower import HORIZON, HistoryWeights
from reelrank_training.recipe import Count

# The solve is cubic, so it covers a fixed number of the most popular items, whatever the catalogue.
MAX_ITEMS = 3000
MAX_PASTS = 100_000
RIDGE = 40.0
# How much a coming entry counts as a target, beside the past itself.
FUTURE_WEIGHT = 0.2
# A long history yields many pasts, so each counts less than one of a history this long.
USUAL_ENTRIES = 50


@dataclass(frozen=True)
class EaseOptions:
    neighbours: Count = 64


def _by_item(items: Ints, weights: Floats, size: int) -> csr_array:
    kept = (items >= 0) & (items < size) & (weights != 0)
    return csr_array((weights[kept].astype(np.float32), (kept.nonzero()[0], items[kept])), (len(items), size))


class Ease(nn.Module):
    """Ridge regression with a zero diagonal, as in EASE (Steck, 2019), from a past to what surrounds it.

    B = P X'Y - P diag(m), with P = (X'X + ridge I)^-1 and m such that no item predicts itself.
    Each of the first items keeps its strongest weights, which a bundle holds as a table and not a graph.
    """

    def __init__(self, corpus: Corpus, options: EaseOptions, split: Split, rng: np.random.Generator) -> None:
        super().__init__()
        histories, size = corpus.histories, min(corpus.trained_items, MAX_ITEMS)
        users = corpus.log.user[histories.log_rows]
        entries = np.flatnonzero(np.arange(len(users)) < split.history_ends[users])
        ends = entries[rng.random(len(entries)) * len(entries) < MAX_PASTS] + 1
        users = users[ends - 1]
        window = histories.window(users, ends, corpus.layout.history_length)
        user_weights = (np.diff(histories.bounds)[users][:, None] / USUAL_ENTRIES) ** -0.25
        history_weights = HistoryWeights(corpus)(*map(torch.from_numpy, window)).numpy()
        past = _by_item(window.items - FIRST_ITEM, history_weights * user_weights, size)
        following = ends[:, None] + np.arange(HORIZON)
        exists = following < split.history_ends[users][:, None]
        following = following * exists
        gains = histories.gains[following]
        future = _by_item(histories.items[following], exists * gains * user_weights * FUTURE_WEIGHT, size)

        gram = torch.from_numpy((past.T @ past).toarray())
        cross = torch.from_numpy((past.T @ future).toarray()).add_(gram)
        gram.diagonal().add_(RIDGE)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
        weights = inverse @ cross
        weights -= inverse * (weights.diagonal() / inverse.diagonal())
        strongest = weights.topk(min(options.neighbours, size)).indices
        self.positions, self.weights = nn.Buffer(strongest.int()), nn.Buffer(weights.gather(1, strongest))

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        return {files.NEIGHBOURS: self.positions.numpy(), files.NEIGHBOUR_WEIGHTS: self.weights.numpy()}
