"""The most liked, at each half-life."""

from collections.abc import Iterator

import numpy as np

from reelrank.engine.features.trending import recent_likes
from reelrank.engine.pool import Nominees
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope
from reelrank.engine.state.leaders import merits_of

# For the half-lives from "ever" down, and for the newest items.
_QUOTAS = (12, 12, 15, 20, 20, 12, 8, 8)
_QUOTA = 32


def trending(request: Request, scope: Scope) -> Iterator[Nominees]:
    catalogue = request.engine.catalogue
    if request.options.candidates is None:
        yield Nominees(*scope.leaders(catalogue)[1:], _QUOTAS)
    else:
        yield Nominees(scope.members, merits_of(catalogue.state.taken, scope.members), _QUOTAS)


def most_liked(request: Request, scope: Scope) -> Iterator[Nominees]:
    """For a list that goes by one count alone. It reads every allowed item, so that the list is exact."""
    likes = request.engine.catalogue.state.likes(scope.members)
    yield Nominees(scope.members, likes.astype(np.float32)[:, None], (_QUOTA,))
    if request.options.purpose == "trending":
        liked = scope.members[likes > 0]
        yield Nominees(liked, recent_likes(request, liked).astype(np.float32)[:, None], (_QUOTA,))
