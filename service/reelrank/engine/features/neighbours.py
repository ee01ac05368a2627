"""What like-minded users chose, and what others chose just before and after the user's last items."""

from reelrank.engine.features.base import Group, Lists, fill_votes
from reelrank.engine.request import Batch
from reelrank.engine.state.neighbours import NEIGHBOUR_COLUMNS, neighbour_votes, sequence_votes
from reelrank.engine.state.votes import Votes

# Votes are shares. Smaller ones than these are mostly chance, and larger ones count by their log.
_NEIGHBOUR_UNIT, _SEQUENCE_UNIT = 0.03, 0.003


def of_neighbours(batch: Batch) -> Votes:
    return neighbour_votes(batch.engine.catalogue.state.taken.tables, batch.profiles, batch.items)


def of_sequences(batch: Batch) -> Votes:
    return sequence_votes(batch.engine.catalogue.state.taken.tables, batch.profiles, batch.items)


def fill(lists: Lists, first: int) -> None:
    fill_votes(lists, lists.batch.once(of_neighbours), first, _NEIGHBOUR_UNIT)
    fill_votes(lists, lists.batch.once(of_sequences), first + len(NEIGHBOUR_COLUMNS), _SEQUENCE_UNIT)


NEIGHBOURS = Group(
    {
        "neighbours.liked": 0.25,
        "neighbours.liked_lately": 0.08,
        "sequence.after": 0.15,
        "sequence.before": 0.15,
        "basket.together": 0.1,
        "sequence.after_last": 0.15,
        "sequence.near_lately": 0.15,
        "sequence.near_today": 0.1,
    },
    fill,
)
