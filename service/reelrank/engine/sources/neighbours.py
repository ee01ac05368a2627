"""What other users did with the user's items."""

from collections.abc import Iterator, Sequence

from reelrank.engine.features.neighbours import of_neighbours, of_sequences
from reelrank.engine.pool import Nominees, voted
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope


def neighbours(requests: Sequence[Request], scope: Scope) -> Iterator[Nominees]:
    batch, together = requests[0].batch, 40 if requests[0].options.goes_with else 0
    # The quotas follow `NEIGHBOUR_COLUMNS` and `SEQUENCE_COLUMNS`.
    yield voted(requests, batch.once(of_neighbours), (0, 32))
    yield voted(requests, batch.once(of_sequences), (20, 0, together, 0, 32, 0))
