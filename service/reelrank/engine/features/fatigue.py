"""How much less likely a like is, now that the user has been shown the item in vain, as of the fit.

What a user likes leaves their list and what they pass over stays, so without this the list fills with the
model's mistakes. Its size is measured on impressions, since likes alone would say that being shown is good.
"""

import numpy as np

from reelrank.bundle import files
from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.features.base import Group, fill_votes
from reelrank.engine.request import Request


def fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    arrays, user = request.engine.arrays, request.context.values[0]
    if files.PASSED_OVER in arrays and isinstance(user, int):
        own = arrays[files.PASSED_OVER][slice(*arrays[files.PASSED_OVER_BOUNDS][user + 1 : user + 3])]
        scratch = request.engine.catalogue.state.taken.tables.item_scratch
        fill_votes(
            scratch, own["item"].astype(np.int64), own["score"][:, None].copy(), 0.0, positions, rows, first
        )


FATIGUE = Group({"fatigue.passed_over": 0.0}, fill)
