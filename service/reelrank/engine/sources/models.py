"""What the trained models expect the user to choose."""

from collections.abc import Iterator

import numpy as np

from reelrank.engine.click import RUN
from reelrank.engine.features.models import item_to_item
from reelrank.engine.index import MOST_SCANNED, products
from reelrank.engine.pool import ANY_MERIT, Nominees, depth_factor
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope

_QUOTA = 30


def taste(request: Request, scope: Scope) -> Iterator[Nominees]:
    engine, probe = request.engine, request.vector[request.engine.manifest.graphs.fm_width :]
    # Twice the quota, since the user will have had some of them.
    yield Nominees(
        *engine.taste.nearest(probe, scope, 2 * _QUOTA * depth_factor(request)), (_QUOTA,), ANY_MERIT
    )
    yield Nominees(*request.once(item_to_item), (20,))


def likeliest(request: Request, scope: Scope) -> Iterator[Nominees]:
    """By the click model. Of a large catalogue, it sees the items that its linear and FM parts like best."""
    engine, positions = request.engine, scope.members
    if len(positions) > MOST_SCANNED:
        fm = request.vector[: engine.manifest.graphs.fm_width]
        rough = products(engine.catalogue.shares.vectors, 0, fm, positions)[:, 0]
        positions = np.sort(positions[rough.argpartition(-MOST_SCANNED)[-MOST_SCANNED:]])
    padded = np.pad(positions, (0, -len(positions) % RUN))
    askers = np.zeros(len(padded) // RUN, np.int64)
    logits = engine.click.logits(request.vector[None], request.hidden[None], askers, padded)
    yield Nominees(positions, logits[: len(positions), None], (_QUOTA,), ANY_MERIT)
