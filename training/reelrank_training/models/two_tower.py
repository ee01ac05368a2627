"""The two-tower model: what a user would choose, as a dot product."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from reelrank.features.history import FIRST_ITEM, UNKNOWN_ITEM
from reelrank_training.arrays import Ints
from reelrank_training.encoding.columns import Slots
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.examples import Examples
from reelrank_training.encoding.log import Window
from reelrank_training.models.bags import bags, pool, tensors
from reelrank_training.models.history_fields import presence
from reelrank_training.recipe import Count

INITIAL_DEVIATION = 0.05
# Retrieval aims at this many coming entries.
HORIZON = 12
LEAST_HISTORY_WEIGHT = 0.3
FADING_ENTRIES, FADING_POWER = 2, 0.7
# A few entries of history should outweigh a profile.
USER_FEATURE_WEIGHT = 0.2


@dataclass(frozen=True)
class TwoTowerOptions:
    taste_factors: Count = 63


class HistoryWeights(nn.Module):
    """How much each entry of a window counts: less the older it is, and the lower its rating."""

    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        lowest, liked = (corpus.schema.rating_range or (0.0,))[0], corpus.layout.click_rating
        self.slope = (1 - LEAST_HISTORY_WEIGHT) / (liked - lowest) if liked > lowest else 0.0
        self.intercept = 1 - self.slope * liked
        # A low rating still says that the user chose the item. A named dislike does not.
        self.least = LEAST_HISTORY_WEIGHT if corpus.schema.rating_range else 0.0
        ages = torch.arange(corpus.layout.history_length)
        self.fading = nn.Buffer((1 + ages / FADING_ENTRIES) ** -FADING_POWER)

    def forward(self, history: Tensor, ratings: Tensor) -> Tensor:
        """The squares add up to just under 1, so that a short history speaks as clearly as a long one."""
        strength = (ratings * self.slope + self.intercept).clamp(self.least, 1.0)
        weights = strength * self.fading * presence(history)
        return weights / (1 + weights.square().sum(1, keepdim=True)).sqrt()


class TwoTower(nn.Module):
    """score = <q, sum of the item's rows> + their biases, with q = s + MLP(s).

    s adds the rows of the user's features and the history's weighted rows. There is no row per user,
    so a newcomer is treated like anyone else. The table holds the users' features, the items as
    history, then the items' fields, with a bias in the last column.
    """

    def __init__(self, corpus: Corpus, options: TwoTowerOptions) -> None:
        super().__init__()
        layout, factors = corpus.layout, options.taste_factors
        self.history_weights = HistoryWeights(corpus)
        self.user_fields = [field for field in layout.query[1:] if field.side == "user"]
        self.history_row = sum(field.size for field in self.user_fields)
        self.item_row = self.history_row + corpus.trained_items + FIRST_ITEM
        self._layout_item_row = layout.item[0].first_row
        rows = self.item_row + sum(field.size for field in layout.item)
        self.table = nn.Buffer(torch.randn(rows, factors + 1) * INITIAL_DEVIATION)
        self.hidden = nn.Linear(factors, 2 * factors)
        self.output = nn.Linear(2 * factors, factors)

    def _with_features(
        self, rows: Tensor, weights: Tensor, history: Tensor, history_weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`rows` starts with the user's slots, of which the id's is not used."""
        if not self.user_fields:
            return history, history_weights
        span = slice(1, 1 + sum(field.width for field in self.user_fields))
        return (
            torch.cat([rows[:, span], history + self.history_row], 1),
            torch.cat([weights[:, span] * USER_FEATURE_WEIGHT, history_weights], 1),
        )

    def _query_tower(self, summed: Tensor) -> Tensor:
        return pad(summed + self.output(self.hidden(summed).relu()), (0, 1), value=1.0)

    def query_slots(self, user: Slots, window: Window) -> Slots:
        rows, weights, history, ratings = tensors([*user, *window], self.table.device)
        slots = self._with_features(rows, weights, history, self.history_weights(history, ratings))
        return Slots(*(part.cpu().numpy() for part in slots))

    def item_slots(self, item: Slots) -> Slots:
        return Slots(item.rows + (self.item_row - self._layout_item_row), item.weights)

    def forward(self, queries: Slots, items: Slots, table: Tensor) -> tuple[Tensor, Tensor]:
        """The vectors of both, from slots that name rows of `table`."""
        summed, item_vectors = (
            pool(bags(slots, [slots.rows.shape[1]], len(table)), table) for slots in (queries, items)
        )
        return self._query_tower(summed[:, :-1]), item_vectors

    @torch.no_grad()
    def predict(self, examples: Examples) -> Tensor:
        queries = self.query_slots(examples.query, examples.window)
        query_vectors, item_vectors = self.forward(queries, self.item_slots(examples.item), self.table)
        return (query_vectors * item_vectors).sum(1)

    def forget_items(self, items: Ints) -> None:
        """Give these items the unknown one's rows, as they would have if they were added after the fit."""
        positions = torch.from_numpy(items).to(self.table.device)
        self.table[self.history_row + FIRST_ITEM + positions] = self.table[
            self.history_row + UNKNOWN_ITEM
        ].clone()
        self.table[self.item_row + 1 + positions] = self.table[self.item_row].clone()

    def tables(self) -> tuple[Tensor, Tensor]:
        """The rows that `query` reads, and those that `item` reads."""
        return self.table[: self.item_row, :-1], self.table[self.item_row :]

    def query(
        self, table: Tensor, rows: Tensor, weights: Tensor, history: Tensor, ratings: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The query vector, and the history's weights."""
        history_weights = self.history_weights(history, ratings)
        rows, weights = self._with_features(rows, weights, history, history_weights)
        return self._query_tower((weights[:, None] @ embedding(rows, table)).flatten(1)), history_weights

    def item(self, table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
        return (weights[:, None] @ embedding(rows - self._layout_item_row, table)).flatten(1)
