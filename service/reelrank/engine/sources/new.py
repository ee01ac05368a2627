"""Items that few have had the chance to choose."""

from collections.abc import Iterator

from reelrank.engine.pool import ANY_MERIT, Nominees, depth_factor
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope
from reelrank.engine.state.live import FEW_CHANCES

# The untried items that take part in the draw for the explored places.
_CONTENDERS = 100
# The new items in a pool, and what their full help is worth against the two-tower model's score.
_NEW, _SHARE_WEIGHT = 4, 4.0


def new(request: Request, scope: Scope) -> Iterator[Nominees]:
    """Those whose lookalikes suit the user best."""
    if given := request.engine.lookalikes.at(request.now):
        first = request.engine.manifest.graphs.fm_width
        merits = given.vectors[:, first:] @ request.vector[first:] + _SHARE_WEIGHT * given.shares
        yield Nominees(given.positions, merits[:, None], (_NEW,), ANY_MERIT)


def untried(request: Request, scope: Scope) -> Iterator[Nominees]:
    if request.options.explore:
        engine, probe = request.engine, request.vector[request.engine.manifest.graphs.fm_width :]
        among = scope.narrowed(engine.catalogue.state.chances(slice(len(scope.allowed))) < FEW_CHANCES)
        found = engine.taste.nearest(probe, among, 2 * _CONTENDERS * depth_factor(request))
        yield Nominees(*found, (_CONTENDERS,), ANY_MERIT)
