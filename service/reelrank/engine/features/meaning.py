"""How like the user's items an item is, by the sentence encoder's vectors."""

import numpy as np

from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.features.base import Group, each
from reelrank.engine.request import Request


@each
def fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    if (meanings := request.engine.catalogue.item_search.meanings) and len(profile := request.profile):
        weights = np.array([profile["long"], profile["short"]]) * (1 + profile["liking"]) / 2
        probes = weights @ meanings.vectors.directions(profile["item"])
        rows[:, first : first + 2] = meanings.vectors.cosines(probes, positions).T


MEANING = Group({"content.meaning_long": 1.0, "content.meaning_short": 1.0}, fill)
