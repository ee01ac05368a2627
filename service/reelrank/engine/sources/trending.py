"""The most liked, at each half-life."""

from collections.abc import Iterator

import numpy as np

from reelrank.engine.features.trending import recent_likes
from reelrank.engine.pool import Nominees
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope, scope_of

_QUOTA = 32


def trending(request: Request, scope: Scope) -> Iterator[Nominees]:
    # The leaders of a filter are kept from one request to the next, and those of given candidates are not.
    kept = (
        scope if request.options.candidates is None else scope_of(request.engine.catalogue, request.options)
    )
    yield Nominees(*kept.leaders(request.engine.catalogue)[1:], (48,))


def most_liked(request: Request, scope: Scope) -> Iterator[Nominees]:
    """For a list that goes by one count alone. It reads every allowed item, so that the list is exact."""
    likes = request.engine.catalogue.state.likes(scope.members)
    yield Nominees(scope.members, likes.astype(np.float32)[:, None], (_QUOTA,))
    if request.options.purpose == "trending":
        liked = scope.members[likes > 0]
        yield Nominees(liked, recent_likes(request, liked).astype(np.float32)[:, None], (_QUOTA,))
