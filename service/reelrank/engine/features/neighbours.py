"""What like-minded users chose, and what others chose just before and after the user's last items."""

from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.features.base import Group, fill_votes
from reelrank.engine.request import Request
from reelrank.engine.state import neighbours
from reelrank.engine.state.neighbours import Votes

# Votes are shares. Smaller ones than these are mostly chance, and larger ones count by their log.
_NEIGHBOUR_UNIT, _SEQUENCE_UNIT = 0.03, 0.003
# How many events to either side of a shared item are read: a few of a visit, or a whole basket.
_REACH, _BASKET_REACH = 5, 48


def of_neighbours(request: Request) -> Votes:
    tables = request.engine.catalogue.state.taken.tables
    return Votes(
        *neighbours.neighbour_votes(tables, request.user, request.profile, request.now, request.traffic)
    )


def of_sequences(request: Request) -> Votes:
    tables, reach = (
        request.engine.catalogue.state.taken.tables,
        _BASKET_REACH if len(request.seeds) else _REACH,
    )
    return Votes(
        *neighbours.sequence_votes(tables, request.user, request.profile, reach, request.now, request.traffic)
    )


def fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    if len(request.profile):
        alike, near = request.once(of_neighbours), request.once(of_sequences)
        scratch = request.engine.catalogue.state.taken.tables.item_scratch
        fill_votes(scratch, *alike, _NEIGHBOUR_UNIT, positions, rows, first)
        fill_votes(scratch, *near, _SEQUENCE_UNIT, positions, rows, first + alike.values.shape[1])


NEIGHBOURS = Group(
    {
        "neighbours.liked": 0.25,
        "neighbours.liked_lately": 0.04,
        "neighbours.liked_today": 0.04,
        "neighbours.disliked": 0.0,
        "sequence.after": 0.15,
        "sequence.before": 0.15,
        "basket.together": 0.1,
        "sequence.after_last": 0.15,
        "sequence.near_lately": 0.15,
        "sequence.near_today": 0.1,
    },
    fill,
)
