"""How like the items of `similar_to` an item is: by what it is, and by who likes both."""

import numpy as np

from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.features.base import Group, each, fill_own_votes
from reelrank.engine.features.likeness import co_likes
from reelrank.engine.request import Request
from reelrank.search.likeness import Likeness

# The co-likes of two items that share nearly all their fans.
_MOST_FANS = 0.5


def likeness(request: Request) -> Likeness:
    return request.engine.catalogue.item_search.likeness(request.seeds)


@each
def fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    """Two hits have many fans in common whatever they are about. So shared fans count among alike items.

    Among others, they count as far as the items' own detail falls short, or where nearly all are shared.
    """
    if request.options.similar_to and len(request.seeds):
        catalogue = request.engine.catalogue
        alike, detail = request.once(likeness).scores(positions), catalogue.item_search.weights.detail
        fill_own_votes(request, request.once(co_likes), positions, rows, first)
        shared = rows[:, first].copy()
        rows[:, first] = shared * (1 - detail + detail * np.square(shared / _MOST_FANS))
        rows[:, first + 1], rows[:, first + 2] = (
            shared * alike.clip(0, 1),
            detail * np.log2(1 + alike.clip(0)),
        )


SIMILARITY = Group({"neighbours.co_likes": 0.0, "neighbours.alike": 0.0, "content.similar": 0.0}, fill)
