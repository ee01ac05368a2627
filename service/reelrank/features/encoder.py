"""Turn feature values into weighted rows of the embedding table."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from reelrank.features.kinds import FIELD_KINDS
from reelrank.features.kinds.base import Field as Field
from reelrank.features.kinds.base import Vocabulary as Vocabulary
from reelrank.features.schema import Value


class Layout(Struct, frozen=True):
    """The fields of the two sides of the split graph, each led by its id field.

    `query` is user_id, the user's features, the context's, then "time" if the data has timestamps.
    """

    query: tuple[Field, ...]
    item: tuple[Field, ...]
    history_length: int
    click_rating: float
    # User ids that stand for many people, such as "anonymous". They have no history.
    crowds: tuple[str, ...] = ()


class Encoded(NamedTuple):
    rows: list[int]
    weights: list[float]
    unknown: list[str]


def tokens(fields: Sequence[Field], values: Iterable[Value | None]) -> list[str]:
    """The vocabulary entries that `encode` will look up."""
    return [
        field.token(label)
        for field, value in zip(fields, values, strict=True)
        if value is not None
        for label in FIELD_KINDS[field.kind].labels(value)
    ]


def encode(fields: Sequence[Field], values: Iterable[Value | None], vocabulary: Vocabulary) -> Encoded:
    """Encode one canonical value (see `Feature.parse`) per field."""
    encoded = Encoded([], [], [])
    for field, value in zip(fields, values, strict=True):
        if value is None:
            rows, weights, seen = [field.first_row], [1.0], True
        else:
            rows, weights, seen = FIELD_KINDS[field.kind].encode(field, value, vocabulary)
        if spare := field.width - len(rows):
            rows, weights = rows + [field.first_row] * spare, weights + [0.0] * spare
        encoded.rows.extend(rows)
        encoded.weights.extend(weights)
        if not seen:
            encoded.unknown.append(field.name)
    return encoded
