"""What the request's rules ask for, however little the other sources think of it."""

from collections.abc import Iterator

import numpy as np

from reelrank.engine.pool import Nominees, each
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope


@each
def promoted(request: Request, scope: Scope) -> Iterator[Nominees]:
    if scope.lifts:
        order = np.arange(len(scope.boosted), 0, -1, dtype=np.float32)
        yield Nominees(scope.boosted, order[:, None], (16,))
    if pins := request.options.pin:
        pinned = request.engine.catalogue.locate([pin.item_id for pin in pins])
        yield Nominees(pinned, np.ones((len(pins), 1), np.float32), (len(pins),))
