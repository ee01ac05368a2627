"""From one scored pool to the places of its list: boosts, pins, caps, diversity and exploration."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from reelrank.engine.click import log_sigmoid
from reelrank.engine.compiled import Floats
from reelrank.engine.pipeline import Scored
from reelrank.engine.request import Request
from reelrank.engine.rules.caps import Caps
from reelrank.engine.rules.diversity import diversified
from reelrank.engine.rules.exploration import drawn, explored_places
from reelrank.engine.rules.pin import placed
from reelrank.engine.state.live import FEW_CHANCES


class Pick(NamedTuple):
    # In the pool.
    place: int
    # "pin", "explore", or "max_per" if it passed a better item.
    rule: str | None = None


def merits_of(request: Request, scored: Scored) -> Floats:
    """What the list is ordered by."""
    lifts = scored.pool.scope.lifts_at(scored.pool.positions)
    if request.options.order_by != "probability":
        return scored.scores if lifts is None else scored.scores + lifts
    return scored.logits if lifts is None else log_sigmoid(scored.logits) + lifts


class Selection:
    """Pinned items are taken first, then the best, then the explored. Each counts towards the caps."""

    def __init__(self, request: Request, scored: Scored, merits: Floats) -> None:
        self._engine, self._options, self._pool = request.engine, request.options, scored.pool
        self._merits = merits
        self._positions: list[int] = scored.pool.positions.tolist()
        self.caps = Caps(request.engine.catalogue, request.options.max_per)
        self._taken: set[int] = set()
        self._has_passed_over = False

    def _take(self, place: int, rule: str | None) -> Pick:
        self._taken.add(place)
        self.caps.count(self._positions[place])
        return Pick(place, rule)

    def _is_open(self, place: int) -> bool:
        if place in self._taken:
            return False
        is_admitted = self.caps.admits(self._positions[place])
        self._has_passed_over |= not is_admitted
        return is_admitted

    def _pinned(self) -> dict[int, Pick]:
        if not self._options.pin:
            return {}
        ids = self._pool.ids(self._engine.catalogue, list(range(len(self._positions))))
        wanted = {item_id: at for item_id, at in self._options.pin if at <= self._options.k}
        return {
            wanted[item_id]: self._take(place, "pin")
            for place, item_id in enumerate(ids)
            if item_id in wanted
        }

    def _best(self) -> Iterator[Pick]:
        options, order = self._options, (-self._merits).argsort(kind="stable")
        for start in range(0, len(order), options.depth):
            part = order[start : start + options.depth]
            places = part.tolist()
            found: Iterator[int] = (at for at in range(len(part)) if self._is_open(places[at]))
            if options.diversity:
                positions, merits = self._pool.positions[part], self._merits[part]
                found = diversified(
                    self._engine,
                    positions,
                    merits,
                    options.diversity,
                    lambda at, own=places: self._is_open(own[at]),  # type: ignore[misc]
                )
            for at in found:
                yield self._take(places[at], "max_per" if self._has_passed_over else None)

    def _explored(self) -> Iterator[Pick]:
        chances = self._engine.catalogue.state.chances(self._pool.positions)
        untried = np.flatnonzero(chances < FEW_CHANCES)
        for place in untried[drawn(self._merits[untried], chances[untried])].tolist():
            if place not in self._taken and self.caps.admits(self._positions[place]):
                yield self._take(place, "explore")

    def picks(self) -> list[Pick]:
        options, pinned, best = self._options, self._pinned(), self._best()
        room = min(options.k, len(self._positions)) - len(pinned)
        places = explored_places(room, options.explore) if options.explore else []
        others = list(islice(best, room - len(places)))
        if places:
            explored = list(islice(self._explored(), len(places)))
            others += islice(best, room - len(others) - len(explored))
            others = placed(others, {at + 1: pick for at, pick in zip(places, explored, strict=False)})
        return placed(others, pinned)
