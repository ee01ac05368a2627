"""The user's own items, where people take items again."""

from collections.abc import Iterator

from reelrank.engine.features.repeats import REPEATS, own_items
from reelrank.engine.pool import Nominees
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope

_BY_COLUMN = {"repeats.times": 30, "repeats.64d": 30, "repeats.last_baskets": 40, "repeats.time_since": 10}
_QUOTAS = tuple(_BY_COLUMN.get(name, 0) for name in REPEATS.priors)


def repeats(request: Request, scope: Scope) -> Iterator[Nominees]:
    if request.engine.manifest.is_full_of_repeats:
        yield Nominees(*request.once(own_items), _QUOTAS)
