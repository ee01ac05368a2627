"""What a group of features is."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reelrank.engine.compiled import Floats, Positions, kernel
from reelrank.engine.request import Request


class Group(NamedTuple):
    # By name, each column's weight before anything is learned. A name's first part is its term in `why`.
    priors: Mapping[str, float]
    # Given a request, its items, their rows of the matrix and the group's first column. The rows start as 0.
    fill: Callable[[Request, Positions, Floats, int], None]


@kernel
def fill_votes(
    scratch: NDArray[np.int32],
    items: Positions,
    values: Floats,
    unit: float,
    positions: Positions,
    rows: Floats,
    first: int,
) -> None:
    """Give each item its votes. With a `unit`, the log of 1 plus their number in those units."""
    for at, item in enumerate(items):
        scratch[item] = at + 1
    for row, item in enumerate(positions):
        if scratch[item]:
            own = values[scratch[item] - 1]
            for column in range(len(own)):
                if own[column] and unit:
                    rows[row, first + column] = np.log(np.float32(1 + own[column] / unit))
                else:
                    rows[row, first + column] = own[column]
    for item in items:
        scratch[item] = 0
