"""Sums for the few items that get votes, at a cost that does not grow with the catalogue."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reelrank.engine.compiled import Floats, Positions, inlined

Scratch = NDArray[np.int32]


class Votes(NamedTuple):
    """For each request of a batch: some items, each once, with a row of values. All other items have 0."""

    items: Positions
    values: Floats
    # Where each request's rows start, and where the last one's end.
    bounds: Positions


@inlined
def row_of(item: int, scratch: Scratch, items: Positions, count: int) -> int:
    """The item's row among a request's votes. If that is `count`, it is a new one.

    It takes no branch, since the processor would guess half of them wrong. `items` needs one spare place.
    """
    row = scratch[np.uint64(item)] - 1 + (scratch[np.uint64(item)] == 0) * (count + 1)
    scratch[np.uint64(item)], items[np.uint64(count)] = row + 1, item
    return row  # type: ignore[no-any-return]


@inlined
def close(scratch: Scratch, votes: Votes, request: int, count: int) -> None:
    """After a request's last vote."""
    votes.bounds[request + 1] = count
    for row in range(votes.bounds[request], count):
        scratch[votes.items[row]] = 0


def room(requests: int, most: int, scratch: Scratch, columns: int) -> Votes:
    """For so many votes of each request."""
    size = requests * min(most, len(scratch))
    return Votes(
        np.empty(size + 1, np.int64), np.zeros((size, columns), np.float32), np.zeros(requests + 1, np.int64)
    )
