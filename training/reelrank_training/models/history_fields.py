"""The fields that the click model derives from a history window."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from reelrank.features.history import FIRST_ITEM
from reelrank_training.arrays import Floats
from reelrank_training.encoding.corpus import Corpus

# In entries: the present sitting, the last few, and about the whole window.
RECENCY_SCALES = (3.0, 12.0, 100.0)


@dataclass(frozen=True)
class HistoryField:
    """Slot s has the weight (presence[s] . p + liking[s] . l) / (1 + norm[s] . p) ** power.

    p marks the window's entries and l holds their standardised ratings. In a field `per_item`, slot s
    takes the row of entry s's item; otherwise each slot has one row of its own.
    """

    name: str
    per_item: bool
    presence: Floats
    liking: Floats
    norm: Floats
    power: float


def standard_fields(length: int, rated: bool) -> list[HistoryField]:
    each, none, every = np.eye(length), np.zeros((length, length)), np.ones((length, length))
    fading = np.exp(-np.arange(length) / np.array(RECENCY_SCALES)[:, None])
    unused = np.zeros_like(fading)
    fields = [
        HistoryField("history", True, each, none, every, 0.5),
        HistoryField("last_item", True, each[:1], none[:1], none[:1], 1.0),
        HistoryField("activity", False, fading, unused, fading, 1.0),
    ]
    if rated:
        fields += [
            HistoryField("history_ratings", True, none, each, every, 0.5),
            HistoryField("recent_ratings", False, unused, fading, fading, 1.0),
        ]
    return fields


def presence(history: Tensor) -> Tensor:
    """1 for an entry, and 0 for NO_ITEM."""
    return history.bool().float()


class HistoryEncoder(nn.Module):
    """All the fields' slots by a few matrix products."""

    def __init__(self, fields: list[HistoryField], corpus: Corpus) -> None:
        super().__init__()
        self.names = [field.name for field in fields]
        self.widths = [len(field.presence) for field in fields]
        self.sizes = [corpus.trained_items + FIRST_ITEM if f.per_item else len(f.presence) for f in fields]
        starts = np.cumsum([0, *self.sizes])[:-1]
        # The row of the first trained item, in each field that has a row per item.
        self.item_rows = [int(at) + FIRST_ITEM for at, f in zip(starts, fields, strict=True) if f.per_item]
        places = np.array([place for width in self.widths for place in range(width)], int)
        stride = np.repeat([field.per_item for field in fields], self.widths).astype(int)
        offset = np.repeat(starts, self.widths) + places * (1 - stride)
        self.stride = nn.Buffer(torch.tensor(stride, dtype=torch.int32))
        self.offset = nn.Buffer(torch.tensor(offset, dtype=torch.int32))
        self.entry = nn.Buffer(torch.tensor(places * stride))

        def stacked(parts: list[Floats]) -> Tensor:
            return torch.tensor(np.vstack([np.empty((0, corpus.layout.history_length)), *parts]).T).float()

        ratings = corpus.histories.ratings
        mean, deviation = (float(ratings.mean()), float(ratings.std()) or 1.0) if len(ratings) else (0.0, 1.0)
        # Most slots share their divisor, and a power is slow, so each distinct one is taken once.
        powers = torch.tensor(np.repeat([-field.power for field in fields], self.widths)).float()
        divisors = torch.vstack([stacked([field.norm for field in fields]), powers])
        divisors, of_slot = map(torch.tensor, np.unique(divisors.numpy(), axis=1, return_inverse=True))
        self.norm, self.power = nn.Buffer(divisors[:-1]), nn.Buffer(divisors[-1])
        self.to_slots = nn.Buffer(torch.eye(len(self.power))[:, of_slot])
        self.by_rating = nn.Buffer(stacked([field.liking / deviation for field in fields]))
        self.by_presence = nn.Buffer(stacked([field.presence for field in fields]) - mean * self.by_rating)

    def forward(self, history: Tensor, ratings: Tensor, first_row: int) -> tuple[Tensor, Tensor]:
        """Rows and weights, for a table in which these fields' rows start at `first_row`."""
        present = presence(history)
        weights = torch.addmm(present @ self.by_presence, ratings, self.by_rating)
        rows = history.index_select(1, self.entry) * self.stride + (self.offset + first_row)
        return rows, weights * ((1 + present @ self.norm) ** self.power @ self.to_slots)
