"""The trained models' scores. They flatter the rows that they were trained on, so a fit hides them there."""

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.engine.compiled import Floats, Positions, kernel
from reelrank.engine.features.base import Group, Lists, fill_votes
from reelrank.engine.index import dot
from reelrank.engine.request import Batch
from reelrank.engine.state.votes import Scratch, Votes, close, room, row_of
from reelrank.features.history import FIRST_ITEM

# The pipeline fills this column, since it runs the click model for a whole batch.
CLICK = "click.chance"
# The newest entries of a history that have a say.
_ENTRIES = 24


@kernel
def _vote(
    scratch: Scratch,
    neighbours: NDArray[np.int32],
    weights: Floats,
    window: Positions,
    pull: Floats,
    votes: Votes,
) -> None:
    (items, values, _), count = votes, 0
    for request in range(len(window)):
        for at, number in enumerate(window[request, :_ENTRIES]):
            if FIRST_ITEM <= number < FIRST_ITEM + len(neighbours):
                own, strengths = neighbours[number - FIRST_ITEM], weights[number - FIRST_ITEM]
                for near in range(len(own)):
                    row = row_of(own[near], scratch, items, count)
                    count += row == count
                    values[np.uint64(row), 0] += pull[request, at] * strengths[near]
        close(scratch, votes, request, count)


def item_to_item(batch: Batch) -> Votes:
    """What comes next, by ridge regression from the history's window (EASE)."""
    arrays, scratch = batch.engine.arrays, batch.engine.catalogue.state.taken.tables.item_scratch
    neighbours, weights = arrays[files.NEIGHBOURS], arrays[files.NEIGHBOUR_WEIGHTS]
    votes = room(len(batch.window), _ENTRIES * neighbours.shape[1], scratch, 1)
    _vote(scratch, neighbours, weights, batch.window, batch.pull, votes)
    return votes


@kernel
def _fill(
    vectors: Floats,
    queries: Floats,
    fm_width: int,
    spans: Positions,
    items: Positions,
    rows: Floats,
    first: int,
) -> None:
    for request, start, end in spans:
        probe = queries[request, fm_width:]
        for row in range(start, end):
            rows[row, first], rows[row, first + 1] = dot(probe, vectors[items[row], fm_width:]), 1


def fill(lists: Lists, first: int) -> None:
    batch, _, spans, items, rows = lists
    fill_votes(lists, batch.once(item_to_item), first)
    vectors, fm_width = batch.engine.catalogue.shares.vectors, batch.engine.manifest.graphs.fm_width
    _fill(vectors, batch.vectors, fm_width, spans, items, rows, first + 1)


MODELS = Group({"taste.item_to_item": 2.0, "taste.two_tower": 0.3, "base.has_models": 0.0, CLICK: 0.3}, fill)
