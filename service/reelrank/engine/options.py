"""What a ranking is asked for."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from reelrank.engine.rules.boost import Boost
from reelrank.engine.rules.filter import Filter
from reelrank.engine.rules.pin import Pin
from reelrank.errors import InputError

OrderBy = Literal["score", "probability", "trending", "popular"]
# The question that a list answers.
Purpose = Literal["next", "basket", "similar", "search", "trending", "popular"]


class RankOptions(Struct, gc=False):
    k: int = 10
    candidates: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    # Each may name the types of event that count.
    # None excludes unless there are candidates, a query or `only_seen`.
    exclude_seen: bool | Sequence[str] | None = None
    only_seen: bool | Sequence[str] = False
    # The items that the user was shown within so many seconds, newest first, make way for the next best.
    rotate: float | None = None
    shown: Sequence[str] = ()
    similar_to: Sequence[str] = ()
    goes_with: Sequence[str] = ()
    query: str | None = None
    filter: Filter = field(default_factory=dict)
    # It holds beside the request's own, even where both name one feature.
    scenario_filter: Filter | None = None
    boost: Sequence[Boost] = ()
    pin: Sequence[Pin] = ()
    max_per: Mapping[str, int] = field(default_factory=dict)
    order_by: OrderBy = "score"
    # Seconds, for a trending list that is a plain count.
    within: float | None = None
    diversity: float = 0
    explore: float = 0
    explain: bool = False
    # Score every allowed item: the yardstick for the sources.
    exhaustive: bool = False

    def __post_init__(self) -> None:
        if self.query is not None and not self.query.strip():
            self.query = None
        if self.query and (self.seeds or self.order_by != "score"):
            raise InputError("query", "cannot be combined with `similar_to`, `goes_with` or `order_by`")
        if self.only_seen and self.exclude_seen is True:
            raise InputError("only_seen", "cannot be combined with `exclude_seen`, which would leave nothing")
        if self.similar_to and self.goes_with:
            raise InputError("goes_with", "cannot be combined with `similar_to`; send two requests")
        if self.seeds and self.order_by != "score":
            raise InputError("order_by", "would ignore `similar_to` or `goes_with`; leave it out")
        if self.within and self.order_by != "trending":
            raise InputError("within", 'needs `"order_by": "trending"`')

    def with_shown(self, shown: tuple[Sequence[str], Sequence[float]] | None, now: float) -> "RankOptions":
        """Given a user's items, and when each was last shown to them."""
        if not self.rotate or not shown:
            return self
        return replace(self, shown=[one for one, at in zip(*shown, strict=True) if at > now - self.rotate])

    @property
    def seeds(self) -> Sequence[str]:
        return self.similar_to or self.goes_with

    @property
    def purpose(self) -> Purpose:
        if self.query:
            return "search"
        if self.seeds:
            return "similar" if self.similar_to else "basket"
        return self.order_by if self.order_by in ("trending", "popular") else "next"

    @property
    def excludes_seen(self) -> bool | Sequence[str]:
        by_default = self.candidates is None and not (self.only_seen or self.query)
        return by_default if self.exclude_seen is None else self.exclude_seen

    @property
    def is_scoped(self) -> bool:
        return bool(self.filter or self.scenario_filter or self.boost)

    @property
    def is_plain(self) -> bool:
        """Whether the list is simply the best k."""
        return not (self.pin or self.max_per or self.diversity or self.explore)

    @property
    def reads_catalogue(self) -> bool:
        """Whether the work may grow with the catalogue, in spite of an index and a kept scope."""
        is_unindexed = self.order_by != "score" and not self.candidates
        return bool(self.explore or is_unindexed)

    @property
    def depth(self) -> int:
        """How many of the best items the cut to k looks at."""
        if self.diversity:
            return max(100, 3 * self.k)
        return 2 * self.k + 5 if self.max_per else self.k
