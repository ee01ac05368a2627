"""The trained models' scores. They flatter the rows that they were trained on, so a fit hides them there."""

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.engine.compiled import Floats, Positions, kernel
from reelrank.engine.features.base import Group, fill_votes
from reelrank.engine.index import dot
from reelrank.engine.request import Request
from reelrank.engine.state.neighbours import Votes, finished, row_of
from reelrank.features.history import FIRST_ITEM

# The pipeline fills this column, since it runs the click model for a whole batch.
CLICK = "click.chance"
# The newest entries of a history that have a say.
_ENTRIES = 32


@kernel
def _item_to_item(
    scratch: NDArray[np.int32],
    neighbours: NDArray[np.int32],
    weights: Floats,
    window: Positions,
    pull: Floats,
) -> tuple[Positions, Floats]:
    window, width = window[:_ENTRIES], neighbours.shape[1]
    most, count = min(len(window) * width, len(scratch)), 0
    items, values = np.empty(most + 1, np.int64), np.zeros((most, 1), np.float32)
    for at, number in enumerate(window):
        if FIRST_ITEM <= number < FIRST_ITEM + len(neighbours):
            own, strengths = neighbours[number - FIRST_ITEM], weights[number - FIRST_ITEM]
            for near in range(width):
                row = row_of(np.uint64(own[near]), scratch, items, count)
                count += row == count
                values[np.uint64(row), 0] += pull[at] * strengths[near]
    return finished(scratch, items, values, count)


def item_to_item(request: Request) -> Votes:
    """What comes next, by ridge regression from the history's window (EASE)."""
    arrays, scratch = request.engine.arrays, request.engine.catalogue.state.taken.tables.item_scratch
    neighbours, weights = arrays[files.NEIGHBOURS], arrays[files.NEIGHBOUR_WEIGHTS]
    return Votes(*_item_to_item(scratch, neighbours, weights, request.window, request.pull))


@kernel
def _fill(vectors: Floats, vector: Floats, fm_width: int, items: Positions, rows: Floats, first: int) -> None:
    probe = vector[fm_width:]
    for row, item in enumerate(items):
        rows[row, first + 1] = dot(probe, vectors[item, fm_width:])
        rows[row, first + 2] = 1


def fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    engine, votes = request.engine, request.once(item_to_item)
    fill_votes(engine.catalogue.state.taken.tables.item_scratch, *votes, 0.0, positions, rows, first)
    _fill(
        engine.catalogue.shares.vectors,
        request.vector,
        engine.manifest.graphs.fm_width,
        positions,
        rows,
        first,
    )


MODELS = Group({"taste.item_to_item": 2.0, "taste.two_tower": 0.3, "base.has_models": 0.0, CLICK: 0.3}, fill)
