"""How well an item matches the request's query."""

from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.features.base import Group, each
from reelrank.engine.request import Request
from reelrank.search.matching import Matches


def matches(request: Request) -> Matches:
    return request.engine.catalogue.matches(request.options.query or "")


@each
def fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    if request.options.query:
        rows[:, first] = request.once(matches).relevance_of(positions)


SEARCH = Group({"search.relevance": 0.0}, fill)
