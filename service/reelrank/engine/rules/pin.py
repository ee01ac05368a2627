"""Put items at given places, if the ranking could have offered them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Pin(NamedTuple):
    item_id: str
    # From 1.
    position: int


def placed(others: Sequence[T], pinned: Mapping[int, T]) -> list[T]:
    """`pinned` is by position. One that lies past the end of a short list comes last."""
    items = list(others)
    for position in sorted(pinned):
        items.insert(position - 1, pinned[position])
    return items
