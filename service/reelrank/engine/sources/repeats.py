"""The user's own items, where people take items again."""

from collections.abc import Iterator, Sequence

from reelrank.engine.features.repeats import REPEATS, own_items
from reelrank.engine.pool import Nominees, voted
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope

_BY_COLUMN = {"repeats.times": 30, "repeats.64d": 30, "repeats.last_baskets": 40, "repeats.time_since": 10}
_QUOTAS = tuple(_BY_COLUMN.get(name, 0) for name in REPEATS.priors)


def repeats(requests: Sequence[Request], scope: Scope) -> Iterator[Nominees]:
    if requests[0].engine.manifest.is_full_of_repeats:
        yield voted(requests, requests[0].batch.once(own_items), _QUOTAS)
