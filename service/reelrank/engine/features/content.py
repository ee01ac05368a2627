"""How like the user's items an item is, by what it is."""

import numpy as np

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Floats, Positions, kernel
from reelrank.engine.content import ASPECTS
from reelrank.engine.features.base import Group
from reelrank.engine.index import dot
from reelrank.engine.request import Request

_AMOUNT = 2 * len(ASPECTS)


@kernel
def _probes(vectors: Floats, profile: Records) -> Floats:
    probes = np.zeros((2, vectors.shape[1]), np.float32)
    for own in profile:
        # To have chosen an item says something, whatever the user then made of it.
        long, short = own["long"] * (1 + own["liking"]) / 2, own["short"] * (1 + own["liking"]) / 2
        vector = vectors[own["item"]]
        for column in range(len(vector)):
            probes[0, column] += long * vector[column]
            probes[1, column] += short * vector[column]
    return probes


def probes(request: Request) -> Floats:
    """The mean vector of the user's items, and of their last few."""
    return _probes(request.engine.content.vectors, request.profile)


@kernel
def _fill(
    vectors: Floats,
    parts: Positions,
    amounts: Floats,
    probes: Floats,
    profile: Records,
    items: Positions,
    rows: Floats,
    first: int,
) -> None:
    usual = 0.0
    for own in profile:
        usual += own["long"] * amounts[own["item"]]
    for row, item in enumerate(items):
        rows[row, first + _AMOUNT] = amounts[item]
        rows[row, first + _AMOUNT + 1] = abs(amounts[item] - usual) if len(profile) else 0
    for part in range(len(parts) if len(profile) else 0):
        start, end, column = parts[part, 0], parts[part, 1], first + 2 * parts[part, 2]
        long, short = probes[0, start:end], probes[1, start:end]
        for row, item in enumerate(items):
            vector = vectors[item, start:end]
            rows[row, column] += dot(long, vector)
            rows[row, column + 1] += dot(short, vector)


def fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    content = request.engine.content
    _fill(
        content.vectors,
        content.parts,
        content.amounts,
        request.once(probes),
        request.profile,
        positions,
        rows,
        first,
    )


CONTENT = Group(
    {
        **{f"content.{aspect}_{span}": 0.4 for aspect in ASPECTS for span in ("long", "short")},
        "popularity.amount": 0.0,
        "habits.amount_distance": 0.0,
    },
    fill,
)
