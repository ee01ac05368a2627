"""`Field.encode`, a whole column at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.features.encoder import Field
from reelrank_training.arrays import Floats, Ints

NUMERIC_KNOTS = 12
MAX_LIST_WIDTH = 16


class Slots(NamedTuple):
    """Weighted rows of the embedding table, both of shape [examples, slots]."""

    rows: Ints
    weights: Floats

    @classmethod
    def unknown(cls, field: Field, count: int) -> "Slots":
        weights = np.zeros((count, field.width), np.float32)
        weights[:, 0] = 1
        return cls(np.full((count, field.width), field.first_row, np.int32), weights)

    @classmethod
    def joined(cls, parts: Sequence["Slots"], count: int) -> "Slots":
        return cls(
            np.hstack([np.empty((count, 0), np.int32), *(part.rows for part in parts)], dtype=np.int32),
            np.hstack(
                [np.empty((count, 0), np.float32), *(part.weights for part in parts)], dtype=np.float32
            ),
        )

    def take(self, examples: Ints | slice) -> "Slots":
        return Slots(self.rows[examples], self.weights[examples])

    def leading(self, slots: int) -> "Slots":
        return Slots(self.rows[:, :slots], self.weights[:, :slots])


def positions_in(column: pa.ChunkedArray, values: pa.Array) -> Ints:
    """Each entry's position in `values`, or -1."""
    return np.asarray(pc.index_in(column, value_set=values).fill_null(-1))


def distinct(column: pa.ChunkedArray) -> pa.Array:
    values = pc.list_flatten(column) if pa.types.is_list(column.type) else column
    return pc.unique(values).drop_null().sort()


def list_width(column: pa.ChunkedArray) -> int:
    return min(pc.max(pc.list_value_length(column)).as_py() or 1, MAX_LIST_WIDTH)


def quantile_knots(numbers: Floats) -> tuple[float, ...]:
    present = numbers[~np.isnan(numbers)]
    if not len(present):
        return ()
    return tuple(np.unique(np.quantile(present, np.linspace(0, 1, NUMERIC_KNOTS), method="nearest")).tolist())


def encode_indices(field: Field, indices: Ints) -> Slots:
    """One value per example, given as its place among the field's known values."""
    slots = Slots.unknown(field, len(indices))
    slots.rows[:, 0] += np.where((indices >= 0) & (indices < field.size - 1), indices + 1, 0)
    return slots


def encode_lists(field: Field, column: pa.ChunkedArray, values: pa.Array) -> Slots:
    lists = column.combine_chunks()
    indices = positions_in(pc.list_flatten(lists), values)
    owners = np.asarray(pc.list_parent_indices(lists))[indices >= 0]
    indices = indices[indices >= 0]
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    fits = places < field.width
    owners, indices, places = owners[fits], indices[fits], places[fits]
    slots = Slots.unknown(field, len(column))
    slots.rows[owners, places] += indices + 1
    slots.weights[owners, places] = 1 / np.bincount(owners)[owners]
    return slots


def encode_numbers(field: Field, numbers: Floats) -> Slots:
    slots = Slots.unknown(field, len(numbers))
    if field.knots:
        present = ~np.isnan(numbers)
        place = np.interp(numbers[present], field.knots, np.arange(len(field.knots)))
        below = place.astype(np.int32)
        inside = (numbers[present] >= field.knots[0]) & (numbers[present] < field.knots[-1])
        slots.rows[present] += np.column_stack([below + 1, (below + 2) * inside])
        slots.weights[present] = np.column_stack([1 - (place - below), place - below])
    return slots
