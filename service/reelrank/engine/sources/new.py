"""Items that few have had the chance to choose."""

from collections.abc import Iterator

import numpy as np

from reelrank.engine.pool import ANY_MERIT, Nominees, depth_factor
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope
from reelrank.engine.state.live import FEW_CHANCES

# The untried items that take part in the draw for the explored places.
_CONTENDERS = 100


def new(request: Request, scope: Scope) -> Iterator[Nominees]:
    """Those whose lookalikes suit the user best."""
    lookalikes, first = request.engine.lookalikes, request.engine.manifest.graphs.fm_width
    if len((helped := lookalikes.helped).positions):
        shares = lookalikes.shares(helped, request.now)
        merits = np.where(shares, helped.vectors[:, first:] @ request.vector[first:] + 4 * shares, -np.inf)
        yield Nominees(helped.positions, merits.astype(np.float32)[:, None], (4,), ANY_MERIT)


def untried(request: Request, scope: Scope) -> Iterator[Nominees]:
    if request.options.explore:
        engine, probe = request.engine, request.vector[request.engine.manifest.graphs.fm_width :]
        among = scope.narrowed(engine.catalogue.state.chances(slice(len(scope.allowed))) < FEW_CHANCES)
        found = engine.taste.nearest(probe, among, 2 * _CONTENDERS * depth_factor(request))
        yield Nominees(*found, (_CONTENDERS,), ANY_MERIT)
