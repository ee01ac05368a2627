"""The retrieval tower: what a user would choose, as a dot product."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from reelrank.features.history import FIRST_ITEM, NO_ITEM
from reelrank_training.arrays import Floats
from reelrank_training.encoding.columns import Slots
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.log import Window
from reelrank_training.models.bags import bags, pool

INITIAL_DEVIATION = 0.05
# Retrieval aims at this many coming entries, of which a disliked one counts less.
HORIZON = 12
DISLIKE_WEIGHT = 0.4
WEAKEST_PULL = 0.3
FADING_ENTRIES, FADING_POWER = 2, 0.7
# A few entries of history should outweigh a profile.
USER_FEATURE_WEIGHT = 0.2


class HistoryWeights:
    """How much each entry of a window counts: less the older it is, and the lower its rating."""

    def __init__(self, corpus: Corpus) -> None:
        lowest, liked = (corpus.schema.rating_range or (0.0,))[0], corpus.layout.click_rating
        self.slope = (1 - WEAKEST_PULL) / (liked - lowest) if liked > lowest else 0.0
        self.intercept = 1 - self.slope * liked
        self.bounds = (WEAKEST_PULL, 1.0)
        ages = np.arange(corpus.layout.history_length, dtype=np.float32)
        self.fading = (1 + ages / FADING_ENTRIES) ** -FADING_POWER

    def __call__(self, window: Window) -> Floats:
        """The squares add up to just under 1, so that a short history speaks as clearly as a long one."""
        strength = np.clip(window.ratings * np.float32(self.slope) + np.float32(self.intercept), *self.bounds)
        pull = strength * self.fading * (window.items != NO_ITEM)
        return np.asarray(pull / np.sqrt(1 + np.square(pull).sum(1, keepdims=True)))


class TwoTower(nn.Module):
    """taste = <q, sum of the item's rows> + their biases, with q = s + MLP(s).

    s adds the rows of the user's features and the history's rows, weighed by their pull. There is no row
    per user, so a newcomer is treated like anyone else. The table holds the users' features, the items as
    history, then the items' fields, with a bias in the last column.
    """

    table: Tensor

    def __init__(self, corpus: Corpus, factors: int) -> None:
        super().__init__()
        layout = corpus.layout
        self.pull = HistoryWeights(corpus)
        self.user_fields = [field for field in layout.query[1:] if field.side == "user"]
        self.history_row = sum(field.size for field in self.user_fields)
        self.item_row = self.history_row + corpus.trained_items + FIRST_ITEM
        self._item_shift = self.item_row - layout.item[0].first_row
        rows = self.item_row + sum(field.size for field in layout.item)
        self.register_buffer("table", torch.randn(rows, factors + 1) * INITIAL_DEVIATION)
        self.hidden = nn.Linear(factors, 2 * factors)
        self.output = nn.Linear(2 * factors, factors)

    def query_slots(self, user: Slots, window: Window) -> Slots:
        """`user` starts with the user's slots, of which the id's is not used."""
        span = slice(1, 1 + sum(field.width for field in self.user_fields))
        features = Slots(user.rows[:, span], user.weights[:, span] * USER_FEATURE_WEIGHT)
        return Slots.joined(
            [features, Slots(window.items + self.history_row, self.pull(window))], len(user.rows)
        )

    def item_slots(self, item: Slots) -> Slots:
        return Slots(item.rows + self._item_shift, item.weights)

    def queries(self, slots: Slots, table: Tensor) -> Tensor:
        summed = pool(_one_bag(slots, table), table)[:, :-1]
        vectors = summed + self.output(self.hidden(summed).relu())
        return nn.functional.pad(vectors, (0, 1), value=1.0)

    def items(self, slots: Slots, table: Tensor) -> Tensor:
        return pool(_one_bag(slots, table), table)

    @torch.no_grad()
    def vectors(self, user: Slots, window: Window, item: Slots) -> tuple[Tensor, Tensor]:
        return self.queries(self.query_slots(user, window), self.table), self.items(
            self.item_slots(item), self.table
        )


def _one_bag(slots: Slots, table: Tensor) -> csr_array:
    return bags(slots, [slots.rows.shape[1]], len(table))
