"""The most liked, at each half-life."""

from collections.abc import Iterator, Sequence

import numpy as np

from reelrank.engine.features.trending import recent_likes
from reelrank.engine.pool import Nominees, each
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope

_QUOTA = 32
# What an item without likes counts as, which is what `popularity.likes` makes of it.
_NO_LIKES = 1 / 3


def trending(requests: Sequence[Request], scope: Scope) -> Iterator[Nominees]:
    yield Nominees(*scope.leaders(requests[0].engine.catalogue)[1:], (48,))


@each
def most_liked(request: Request, scope: Scope) -> Iterator[Nominees]:
    """For a list that goes by one count alone. It reads every allowed item, so that the list is exact."""
    likes = request.engine.catalogue.state.likes(scope.members)
    lifts = scope.lifts_at(scope.members)
    factors = np.ones(len(likes)) if lifts is None else np.exp(lifts - lifts.max(initial=0), dtype=float)
    yield Nominees(scope.members, ((likes + _NO_LIKES) * factors).astype(np.float32)[:, None], (_QUOTA,))
    if request.options.purpose == "trending":
        liked = scope.members[likes > 0]
        yield Nominees(
            liked, (recent_likes(request, liked) * factors[likes > 0]).astype(np.float32)[:, None], (_QUOTA,)
        )
