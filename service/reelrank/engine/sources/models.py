"""What the trained models expect the user to choose."""

from collections.abc import Iterator, Sequence

import numpy as np

from reelrank.engine.click import RUN, log_sigmoid
from reelrank.engine.features.models import item_to_item
from reelrank.engine.index import MOST_SCANNED, products
from reelrank.engine.pool import ANY_MERIT, Nominees, each, nearest, voted
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope

_QUOTA = 30


def taste(requests: Sequence[Request], scope: Scope) -> Iterator[Nominees]:
    engine, batch = requests[0].engine, requests[0].batch
    probes = batch.vectors[[one.row for one in requests], engine.manifest.graphs.fm_width :]
    yield nearest(engine.taste, probes, requests[0], scope, _QUOTA)
    yield voted(requests, batch.once(item_to_item), (16,))


@each
def likeliest(request: Request, scope: Scope) -> Iterator[Nominees]:
    """By the click model. Of a large catalogue, it sees the items that its linear and FM parts like best."""
    engine, positions = request.engine, scope.members
    if len(positions) > MOST_SCANNED:
        fm = request.vector[: engine.manifest.graphs.fm_width]
        rough = products(engine.catalogue.shares.vectors, 0, fm, positions)[:, 0]
        positions = np.sort(positions[rough.argpartition(-MOST_SCANNED)[-MOST_SCANNED:]])
    padded = np.pad(positions, (0, -len(positions) % RUN))
    askers = np.full(len(padded) // RUN, request.row)
    logits = engine.click.logits(request.batch.vectors, request.batch.hidden, askers, padded)
    lifts, logits = scope.lifts_at(positions), logits[: len(positions)]
    yield Nominees(
        positions, (logits if lifts is None else log_sigmoid(logits) + lifts)[:, None], (_QUOTA,), ANY_MERIT
    )
