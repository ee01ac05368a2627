"""What a request's filters and boosts make of the catalogue. It is the same for every user, so it is kept."""

from functools import cached_property, partial

import numpy as np

from reelrank.engine.catalogue import Catalogue
from reelrank.engine.compiled import Floats, Mask, Positions
from reelrank.engine.options import RankOptions
from reelrank.engine.rules.boost import Lifts, lifts_of
from reelrank.engine.rules.filter import Unmatched, matching
from reelrank.engine.state.leaders import Leaders, leaders

# Enough for a list, after a user's own items and some pages are left out.
_MOST_BOOSTED = 512


class Scope:
    """An item that was added after it was made is not allowed."""

    def __init__(
        self, allowed: Mask, lifts: Lifts | None = None, unmatched: list[Unmatched] | None = None
    ) -> None:
        self.allowed, self.lifts, self.unmatched = allowed, lifts, unmatched or []
        self.count = int(np.count_nonzero(allowed))
        self._leaders: Leaders | None = None

    def narrowed(self, mask: Mask) -> "Scope":
        # Another thread may have added items since either was made.
        size = min(len(mask), len(self.allowed))
        return Scope(self.allowed[:size] & mask[:size], self.lifts, self.unmatched)

    def only(self, positions: Positions) -> "Scope":
        mask = np.zeros(len(self.allowed), bool)
        mask[positions[positions < len(mask)]] = True
        return self.narrowed(mask)

    def lifts_at(self, positions: Positions) -> Floats | None:
        return self.lifts.amounts.take(positions) if self.lifts else None

    @cached_property
    def members(self) -> Positions:
        return np.flatnonzero(self.allowed)

    @cached_property
    def bitmap(self) -> np.ndarray:
        return np.packbits(self.allowed, bitorder="little")

    @cached_property
    def boosted(self) -> Positions:
        """The most lifted items, and of those the ones that were most popular at the fit."""
        assert self.lifts
        return self.members[np.argsort(-self.lifts.amounts[self.members], kind="stable")[:_MOST_BOOSTED]]

    def leaders(self, catalogue: Catalogue) -> Leaders:
        self._leaders = leaders(catalogue.state.taken, self.allowed, self._leaders)
        return self._leaders


def _made(catalogue: Catalogue, options: RankOptions) -> Scope:
    size = catalogue.size
    allowed, unmatched = matching(catalogue, options.filter, size, "filter")
    if options.scenario_filter:
        stored = matching(catalogue, options.scenario_filter, size, "scenario.filter")
        allowed, unmatched = allowed & stored.mask, stored.unmatched + unmatched
    lifts = lifts_of(catalogue, options.boost, size) if options.boost else None
    return Scope(allowed, lifts, unmatched + lifts.unmatched if lifts else unmatched)


def _key(options: RankOptions) -> str:
    return repr((options.filter, options.scenario_filter, options.boost)) if options.is_scoped else ""


def scope_of(catalogue: Catalogue, options: RankOptions) -> Scope:
    """It allows the `stranger` if an unlisted candidate would pass."""
    return catalogue.remembered(_key(options), partial(_made, catalogue, options))


def is_ready(catalogue: Catalogue, options: RankOptions) -> bool:
    """Whether the scope adds nothing to a request's work that grows with the catalogue."""
    return catalogue.recalled(_key(options)) is not None
