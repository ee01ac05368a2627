"""Turn feature values into weighted rows of the embedding table.

Every field owns a run of rows, of which the first stands for "unknown or missing", and a fixed
number of slots. A field's weights add up to 1; a spare slot holds its first row with weight 0.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from reelrank.features.schema import Kind, Side, Value

# Token -> row. An absent token, or a None, is a value that the model has not seen.
Vocabulary = Mapping[str, int | None]


class Field(Struct, frozen=True):
    """One feature's place in the embedding table.

    An "id" field's value is the id's index (users: `UserRecord.index`; items: catalogue position).
    "numeric" and "time" fields have a row per knot and interpolate between the two nearest.
    """

    name: str
    side: Side
    kind: Kind | Literal["id", "time"]
    first_row: int
    size: int
    width: int = 1
    knots: tuple[float, ...] = ()

    def token(self, value: str) -> str:
        # The row is unique to the field, so no name or value can make two tokens collide.
        return f"{self.first_row}:{value}"

    def tokens(self, value: Value | None) -> list[str]:
        if isinstance(value, list):
            return [self.token(part) for part in value]
        return [self.token(value)] if isinstance(value, str) else []

    def encode(self, value: Value | None, vocabulary: Vocabulary) -> tuple[list[int], list[float], bool]:
        """Return `width` rows, `width` weights, and whether the model has seen the value."""
        rows, weights, seen = self._weighted_rows(value, vocabulary)
        if spare := self.width - len(rows):
            return rows + [self.first_row] * spare, weights + [0.0] * spare, seen
        return rows, weights, seen

    def _weighted_rows(
        self, value: Value | None, vocabulary: Vocabulary
    ) -> tuple[list[int], list[float], bool]:
        if value is None:
            return [self.first_row], [1.0], True
        if isinstance(value, str):
            row = vocabulary.get(self.token(value))
            return [self.first_row if row is None else row], [1.0], row is not None
        if isinstance(value, list):
            found = [vocabulary.get(token) for token in self.tokens(value)]
            rows = [row for row in found if row is not None][: self.width] or [self.first_row]
            return rows, [1 / len(rows)] * len(rows), None not in found
        if self.kind == "id":
            seen = 0 <= value < self.size - 1
            return [self.first_row + 1 + int(value) if seen else self.first_row], [1.0], seen
        return *self._interpolated(value), True

    def _interpolated(self, value: float) -> tuple[list[int], list[float]]:
        knots = self.knots
        # Long after the data ended, its last days say no more about a request than any others.
        if not knots or (self.kind == "time" and value > 2 * knots[-1] - knots[0]):
            return [self.first_row], [1.0]
        above = bisect_right(knots, value)
        if above in (0, len(knots)):
            return [self.first_row + max(above, 1)], [1.0]
        share = (value - knots[above - 1]) / (knots[above] - knots[above - 1])
        return [self.first_row + above, self.first_row + above + 1], [1 - share, share]


class Layout(Struct, frozen=True):
    """The fields of the two sides of the split graph, each led by its id field.

    `query` is user_id, the user's features, the context's, then "time" if the data has timestamps.
    """

    query: tuple[Field, ...]
    item: tuple[Field, ...]
    history_length: int
    click_rating: float


class Encoded(NamedTuple):
    rows: list[int]
    weights: list[float]
    unknown: list[str]


def tokens(fields: Sequence[Field], values: Iterable[Value | None]) -> list[str]:
    """The vocabulary entries that `encode` will look up."""
    return [token for field, value in zip(fields, values, strict=True) for token in field.tokens(value)]


def encode(fields: Sequence[Field], values: Iterable[Value | None], vocabulary: Vocabulary) -> Encoded:
    """Encode one canonical value (see `Feature.parse`) per field."""
    encoded = Encoded([], [], [])
    for field, value in zip(fields, values, strict=True):
        rows, weights, seen = field.encode(value, vocabulary)
        encoded.rows.extend(rows)
        encoded.weights.extend(weights)
        if not seen:
            encoded.unknown.append(field.name)
    return encoded
