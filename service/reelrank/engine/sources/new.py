"""Items that few have had the chance to choose."""

from collections.abc import Iterator, Sequence

import numpy as np

from reelrank.engine.pool import ANY_MERIT, Nominees, each, nearest
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope
from reelrank.engine.state.live import FEW_CHANCES

# The untried items that take part in the draw for the explored places.
_CONTENDERS = 100
# The new items in a pool, and what their full help is worth against the two-tower model's score.
_NEW, _SHARE_WEIGHT = 4, 4.0


def new(requests: Sequence[Request], scope: Scope) -> Iterator[Nominees]:
    """Those whose lookalikes suit the user best."""
    engine, first = requests[0].engine, requests[0].engine.manifest.graphs.fm_width
    helps = [engine.lookalikes.at(request.now) for request in requests]
    for given in {id(one): one for one in helps if one}.values():
        probes, size = requests[0].batch.vectors[[one.row for one in requests], first:], len(given.positions)
        merits = probes @ given.vectors[:, first:].T + _SHARE_WEIGHT * given.shares
        parts = np.array([(0, at * size, size * (one is given)) for at, one in enumerate(helps)])
        yield Nominees(given.positions, merits.reshape(-1, 1), (_NEW,), ANY_MERIT, parts)


@each
def untried(request: Request, scope: Scope) -> Iterator[Nominees]:
    if request.options.explore:
        engine, probe = request.engine, request.vector[None, request.engine.manifest.graphs.fm_width :]
        among = scope.narrowed(engine.catalogue.state.chances(slice(len(scope.allowed))) < FEW_CHANCES)
        found = nearest(engine.taste, probe, request, among, _CONTENDERS)
        is_untried = among.allowed.take(found.positions, mode="clip")[:, None]
        yield found._replace(merits=np.where(is_untried, found.merits, np.float32(ANY_MERIT)))
