"""Give each field its rows of the embedding table, and encode its column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.features.encoder import Field
from reelrank.features.kinds import FIELD_KINDS
from reelrank.features.schema import Feature, Side
from reelrank_training.arrays import Flags, Floats, Ints


class Slots(NamedTuple):
    """Weighted rows of the embedding table, both of shape [examples, slots]."""

    rows: Ints
    weights: Floats

    @classmethod
    def unknown(cls, field: Field, count: int) -> "Slots":
        return cls(*field.unknown(count))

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


class LayoutBuilder:
    """Hands out rows in the order of the calls. Only a value that occurs in the log gets one."""

    def __init__(self) -> None:
        self.fields: list[Field] = []
        self.vocabulary: dict[str, int] = {}

    @property
    def next_row(self) -> int:
        return sum(field.size for field in self.fields)

    def ids(self, side: Side, trained: int, total: int) -> Slots:
        self.fields.append(field := Field(f"{side}_id", side, "id", self.next_row, trained + 1))
        slots = Slots.unknown(field, total)
        slots.rows[:trained, 0] += np.arange(1, trained + 1)
        return slots

    def time(self, times: Floats, fitted: Flags) -> Slots:
        """The knots follow the `fitted` times alone."""
        table, count = pa.table({"context.time": np.append(times[fitted], times)}), int(fitted.sum())
        return self.feature(Feature("time", "context", "time"), table, count).take(slice(count, None))

    def feature(self, feature: Feature, table: pa.Table, trained: int) -> Slots:
        """Encode the whole table with the values of its first `trained` rows."""
        kind, column = FIELD_KINDS[feature.kind], table[feature.key].combine_chunks()
        field = Field(feature.name, feature.side, feature.kind, self.next_row)
        field, labels = kind.fit(field, column, trained)
        self.fields.append(field)
        self.vocabulary |= {field.token(label): row for row, label in enumerate(labels, field.first_row + 1)}
        return Slots(*kind.encode_column(field, column, self.vocabulary))
