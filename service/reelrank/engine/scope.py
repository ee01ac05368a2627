"""What a request's filters and boosts make of the catalogue. It is the same for every user, so it is kept."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reelrank.engine.catalogue import EXHAUSTIVE_ITEMS, Catalogue, Mask
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.options import RankOptions
from reelrank.engine.rules.boost import Lifts, lifts_of
from reelrank.engine.rules.filter import Unmatched, matching

_LIGHT_TIERS = 8


class Tiers(NamedTuple):
    """The allowed items by what the boosts add to them, the most lifted first."""

    # By position. An item that is not allowed has the number after the last tier's, as has the final entry.
    numbers: NDArray[np.int16]
    sizes: list[int]
    # The items of those tiers that are small enough to score whole.
    members: dict[int, Positions]


class Scope:
    """An item that was added after it was made is not allowed."""

    def __init__(self, allowed: Mask, lifts: Lifts | None, unmatched: list[Unmatched]) -> None:
        self.allowed, self.lifts, self.unmatched = allowed, lifts, unmatched

    @classmethod
    def whole(cls, catalogue: Catalogue) -> "Scope":
        return cls(~catalogue.withdrawn[: catalogue.size], None, [])

    def allows(self, positions: Positions) -> Mask:
        return self.allowed.take(positions, mode="clip") & (positions < len(self.allowed))

    def lifts_at(self, positions: Positions) -> Floats | None:
        return self.lifts.amounts.take(positions) if self.lifts else None

    def narrowed(self, mask: Mask) -> "Scope":
        size = min(len(mask), len(self.allowed))
        return Scope(self.allowed[:size] & mask[:size], self.lifts, self.unmatched)

    @cached_property
    def tiers(self) -> Tiers:
        positions = self.allowed.nonzero()[0]
        if (lifts := self.lifts_at(positions)) is None:
            found, sizes = np.zeros(len(positions), np.int16), [len(positions)]
        else:
            found = np.unique(-lifts).searchsorted(-lifts).astype(np.int16)
            sizes = np.bincount(found).tolist()
        numbers = np.full(len(self.allowed) + 1, len(sizes), np.int16)
        numbers[positions] = found
        small = (tier for tier, size in enumerate(sizes) if size <= EXHAUSTIVE_ITEMS)
        return Tiers(numbers, sizes, {tier: positions[found == tier] for tier in small})


def _made(catalogue: Catalogue, options: RankOptions) -> Scope:
    size = catalogue.size
    allowed, unmatched = matching(catalogue, options.filter, size, "filter")
    if options.scenario_filter:
        stored = matching(catalogue, options.scenario_filter, size, "scenario.filter")
        allowed, unmatched = allowed & stored.mask, stored.unmatched + unmatched
    lifts = lifts_of(catalogue, options.boost, size) if options.boost else None
    return Scope(allowed, lifts, unmatched + lifts.unmatched if lifts else unmatched)


def _key(options: RankOptions) -> str:
    return repr((options.filter, options.scenario_filter, options.boost))


def scope_of(catalogue: Catalogue, options: RankOptions) -> Scope | None:
    """None without such rules, since even an empty mask costs as much as the catalogue is large."""
    if not options.is_scoped:
        return None
    return catalogue.remembered(_key(options), partial(_made, catalogue, options))


def is_ready(catalogue: Catalogue, options: RankOptions) -> bool:
    """Whether the scope adds nothing to a request's work that grows with the catalogue."""
    if not options.is_scoped:
        return True
    scope = catalogue.recalled(_key(options))
    return isinstance(scope, Scope) and len(scope.tiers.sizes) <= _LIGHT_TIERS
