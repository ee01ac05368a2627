"""Give each field its rows of the embedding table, and encode its column."""

import numpy as np
import pyarrow as pa

from reelrank.features.encoder import Field
from reelrank.features.schema import Feature, Side
from reelrank_training.arrays import Floats
from reelrank_training.encoding import columns
from reelrank_training.encoding.columns import Slots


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
        return columns.encode_indices(field, np.arange(total))

    def time(self, times: Floats) -> Slots:
        knots = columns.quantile_knots(times)
        self.fields.append(field := Field("time", "context", "time", self.next_row, len(knots) + 1, 2, knots))
        return columns.encode_numbers(field, times)

    def feature(self, feature: Feature, table: pa.Table, trained: int) -> Slots:
        """Encode the whole table with the values of its first `trained` rows."""
        column, name, side = table[feature.key], feature.name, feature.side
        if feature.kind == "numeric":
            numbers = np.asarray(column.cast(pa.float64()))
            knots = columns.quantile_knots(numbers[:trained])
            self.fields.append(field := Field(name, side, "numeric", self.next_row, len(knots) + 1, 2, knots))
            return columns.encode_numbers(field, numbers)
        values = columns.distinct(column[:trained])
        width = columns.list_width(column) if feature.kind == "list" else 1
        self.fields.append(field := Field(name, side, feature.kind, self.next_row, len(values) + 1, width))
        for row, value in enumerate(values.to_pylist(), field.first_row + 1):
            self.vocabulary[field.token(value)] = row
        if feature.kind == "list":
            return columns.encode_lists(field, column, values)
        return columns.encode_indices(field, columns.positions_in(column, values))
