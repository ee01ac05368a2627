"""How much less likely a like is, now that the user has been shown the item in vain, as of the fit.

What a user likes leaves their list and what they pass over stays, so without this the list fills with the
model's mistakes. Its size is measured on impressions, since likes alone would say that being shown is good.
"""

import numpy as np

from reelrank.bundle import files
from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.features.base import Group, Lists, each, fill_own_votes
from reelrank.engine.request import Request
from reelrank.engine.state.votes import Votes


@each
def _fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    arrays, user = request.engine.arrays, request.context.values[0]
    if isinstance(user, int):
        own = arrays[files.PASSED_OVER][slice(*arrays[files.PASSED_OVER_BOUNDS][user + 1 : user + 3])]
        votes = Votes(own["item"].astype(np.int64), own["score"][:, None].copy(), np.array([0, len(own)]))
        fill_own_votes(request, votes, positions, rows, first)


def fill(lists: Lists, first: int) -> None:
    if files.PASSED_OVER in lists.batch.engine.arrays:
        _fill(lists, first)


FATIGUE = Group({"fatigue.passed_over": 0.0}, fill)
