"""What other users did with the user's items."""

from collections.abc import Iterator

from reelrank.engine.features.neighbours import of_neighbours, of_sequences
from reelrank.engine.pool import Nominees
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope


def neighbours(request: Request, scope: Scope) -> Iterator[Nominees]:
    if len(request.profile):
        # The quotas follow `NEIGHBOUR_COLUMNS` and `SEQUENCE_COLUMNS`.
        yield Nominees(*request.once(of_neighbours), (20, 25, 0, 0))
        yield Nominees(*request.once(of_sequences), (20, 0, 40 if len(request.seeds) else 0, 0, 35, 0))
