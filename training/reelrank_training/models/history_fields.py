"""The fields that the click model derives from a history window."""

from dataclasses import dataclass

import numpy as np

from reelrank.features.history import FIRST_ITEM, NO_ITEM
from reelrank_training.arrays import Floats
from reelrank_training.encoding.columns import Slots
from reelrank_training.encoding.log import Window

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


class HistoryEncoder:
    """All fields' slots by two matrix products, in a form that the exported graph repeats node for node."""

    def __init__(
        self, fields: list[HistoryField], length: int, first_row: int, items: int, ratings: Floats
    ) -> None:
        self.names = [field.name for field in fields]
        self.widths = [len(field.presence) for field in fields]
        self.sizes = [items + FIRST_ITEM if field.per_item else len(field.presence) for field in fields]
        starts = first_row + np.cumsum([0, *self.sizes])[:-1]
        # The row of the first trained item, in each field that has a row per item.
        self.item_rows = [int(at) + FIRST_ITEM for at, f in zip(starts, fields, strict=True) if f.per_item]
        places = np.array([place for width in self.widths for place in range(width)], np.int32)

        self.stride = np.repeat([field.per_item for field in fields], self.widths).astype(np.int32)
        self.entry = places * self.stride
        self.offset = (np.repeat(starts, self.widths) + places * (1 - self.stride)).astype(np.int32)
        self.power = np.repeat([-field.power for field in fields], self.widths).astype(np.float32)

        def stacked(parts: list[Floats]) -> Floats:
            return np.vstack([np.empty((0, length)), *parts]).T.astype(np.float32)

        mean, deviation = (float(ratings.mean()), float(ratings.std()) or 1.0) if len(ratings) else (0.0, 1.0)
        self.norm = stacked([field.norm for field in fields])
        self.by_rating = stacked([field.liking / deviation for field in fields])
        self.by_presence = stacked([field.presence for field in fields]) - mean * self.by_rating

    def __call__(self, window: Window) -> Slots:
        present = (window.items != NO_ITEM).astype(np.float32)
        weights = present @ self.by_presence + window.ratings @ self.by_rating
        weights *= (1 + present @ self.norm) ** self.power
        return Slots(window.items[:, self.entry] * self.stride + self.offset, weights)
