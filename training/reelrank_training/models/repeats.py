"""The click model's term for an item that is in the history already."""

import numpy as np
import torch
from torch import Tensor, nn

from reelrank.features.history import FIRST_ITEM
from reelrank_training.encoding.corpus import Corpus

# With a smaller share of repeats among the entries, the term is not worth its cost in a request.
LEAST_REPEATS = 0.02
# The term can reach several logits, which a dense parameter's small steps would not.
SCALE = 4.0


def has_repeats(corpus: Corpus) -> bool:
    log = corpus.log
    liked = log.liking == 1
    pairs = log.user[liked].astype(np.int64) * corpus.trained_items + log.item[liked]
    return len(np.unique(pairs)) < (1 - LEAST_REPEATS) * len(pairs)


class RepeatTerm(nn.Module):
    """Whether and how often the window holds the item. Pooled embeddings can only guess at that.

    Each side gives item codes, which are equal only for the same trained item.
    """

    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        # A view is no earlier choice, and neither is a lukewarm rating.
        self.least_rating = corpus.layout.click_rating - 1e-3
        self.id_row = corpus.layout.item[0].first_row
        self.weights = nn.Parameter(torch.zeros(2))

    def query(self, history: Tensor, ratings: Tensor) -> Tensor:
        counts = (history >= FIRST_ITEM) & (ratings > self.least_rating)
        return torch.where(counts, history, 0).float()

    def item(self, rows: Tensor) -> Tensor:
        return (rows[:, :1] + (FIRST_ITEM - 1 - self.id_row)).float()

    def forward(self, query_codes: Tensor, item_codes: Tensor) -> Tensor:
        times = (query_codes == item_codes).float().sum(-1).view(-1)
        weights = SCALE * self.weights
        return weights[0] * times.clamp(max=1) + weights[1] * torch.log(1 + times)
