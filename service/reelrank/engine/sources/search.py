"""Where more items match a query than the pool takes, a boost may prefer some of the others."""

from collections.abc import Iterator

from reelrank.engine.features.search import matches
from reelrank.engine.pool import Nominees, depth_factor, each
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope

_QUOTA = 32


@each
def boosted_matches(request: Request, scope: Scope) -> Iterator[Nominees]:
    if scope.lifts and scope.count:
        most_lifted = scope.allowed & (scope.lifts.amounts == scope.lifts.amounts[scope.boosted[0]])
        positions, relevance = request.once(matches).best(_QUOTA * depth_factor(request), most_lifted)
        yield Nominees(positions, relevance[:, None], (_QUOTA,))
