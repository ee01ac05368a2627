"""The most liked, at each half-life."""

from collections.abc import Iterator, Sequence

import numpy as np

from reelrank.engine.features.trending import recent_likes
from reelrank.engine.pool import Nominees, each
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope

_QUOTA = 32


def trending(requests: Sequence[Request], scope: Scope) -> Iterator[Nominees]:
    yield Nominees(*scope.leaders(requests[0].engine.catalogue)[1:], (48,))


@each
def most_liked(request: Request, scope: Scope) -> Iterator[Nominees]:
    """For a list that goes by one count alone. It reads every allowed item, so that the list is exact."""
    likes = request.engine.catalogue.state.likes(scope.members)
    yield Nominees(scope.members, likes.astype(np.float32)[:, None], (_QUOTA,))
    if request.options.purpose == "trending":
        liked = scope.members[likes > 0]
        yield Nominees(liked, recent_likes(request, liked).astype(np.float32)[:, None], (_QUOTA,))
