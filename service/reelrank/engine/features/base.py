"""What a group of features is."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reelrank.engine.compiled import Floats, Positions, kernel, log
from reelrank.engine.request import Batch, Request
from reelrank.engine.state.votes import Scratch, Votes


class Lists(NamedTuple):
    """Some requests of one batch with the items to score, which have a row each in `items` and `rows`."""

    batch: Batch
    requests: Sequence[Request]
    # For each request: its row in the batch, its first item, and the one after its last.
    spans: Positions
    items: Positions
    # [items, features]. They start as 0.
    rows: Floats


class Group(NamedTuple):
    # By name, each column's weight before anything is learned. A name's first part is its term in `why`.
    priors: Mapping[str, float]
    # Fills the group's columns, given the first.
    fill: Callable[[Lists, int], None]


def each(fill: Callable[[Request, Positions, Floats, int], None]) -> Callable[[Lists, int], None]:
    """The plain way to write a group: for one request, its items and their rows."""

    def fill_all(lists: Lists, first: int) -> None:
        for request, (_, start, end) in zip(lists.requests, lists.spans.tolist(), strict=True):
            fill(request, lists.items[start:end], lists.rows[start:end], first)

    return fill_all


@kernel
def _fill_votes(
    scratch: Scratch, votes: Votes, unit: float, spans: Positions, items: Positions, rows: Floats, first: int
) -> None:
    voted, values, bounds = votes
    for request, start, end in spans:
        for at in range(bounds[request], bounds[request + 1]):
            scratch[np.uint64(voted[at])] = at + 1
        for row in range(start, end):
            at = scratch[items[row]] - 1
            for column in range(values.shape[1] if at >= 0 else 0):
                rows[row, first + column] = log(1 + values[at, column] / unit) if unit else values[at, column]
        for at in range(bounds[request], bounds[request + 1]):
            scratch[np.uint64(voted[at])] = 0


def fill_votes(lists: Lists, votes: Votes, first: int, unit: float = 0.0) -> None:
    """Give each item its votes. With a `unit`, the log of 1 plus their number in those units."""
    scratch = lists.batch.engine.catalogue.state.taken.tables.item_scratch
    _fill_votes(scratch, votes, unit, lists.spans, lists.items, lists.rows, first)


def fill_own_votes(request: Request, votes: Votes, items: Positions, rows: Floats, first: int) -> None:
    """From votes that are this request's alone."""
    fill_votes(Lists(request.batch, [request], np.array([[0, 0, len(items)]]), items, rows), votes, first)
