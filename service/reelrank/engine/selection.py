"""From one request's scored candidates to its list: pins, caps, diversity and exploration."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from reelrank.engine.blend import Scored, Scorer
from reelrank.engine.candidates import Candidates, candidates_of
from reelrank.engine.catalogue import Catalogue, Mask
from reelrank.engine.counts import FEW_CHANCES
from reelrank.engine.engine import Engine
from reelrank.engine.explain import Reason, Why
from reelrank.engine.options import RankOptions
from reelrank.engine.query import QueryContext
from reelrank.engine.rules.caps import Caps
from reelrank.engine.rules.diversity import diversified
from reelrank.engine.rules.exploration import CONTENDERS, drawn, explored_places
from reelrank.engine.rules.pin import placed
from reelrank.engine.scope import Scope
from reelrank.engine.signals.click import log_sigmoid, probabilities


class RankedItem(Struct, gc=False, omit_defaults=True):
    item_id: str
    title: str | None
    score: float
    probability: float
    explored: bool = False
    because: Reason | None = None
    why: Why | None = None
    # The rules that moved it: "boost.0" for the first boost, "pin", and "max_per" if it passed a better item.
    rules: list[str] | None = None


class Leaders(NamedTuple):
    """The best of some candidates, in order."""

    items: list[RankedItem]
    positions: list[int]
    scored: Scored

    @classmethod
    def of(cls, catalogue: Catalogue, pool: Candidates, best: Scored, chances: list[float]) -> "Leaders":
        indices, ids = best.indices[: len(pool.positions)], pool.ids
        chosen = pool.positions.take(indices).tolist()
        names = [ids[at] for at in indices.tolist()] if ids else [catalogue.ids[at] for at in chosen]
        titles = [catalogue.titles[at] for at in chosen]
        return cls(list(map(RankedItem, names, titles, best.scores.tolist(), chances)), chosen, best)


NO_LEADERS = Leaders([], [], Scored(np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0, np.float32)))


class Selection:
    """Pinned items are taken first, then the best, then the explored. Each counts towards the caps."""

    def __init__(
        self,
        engine: Engine,
        scorer: Scorer,
        row: int,
        context: QueryContext,
        options: RankOptions,
        scope: Scope | None,
    ) -> None:
        self._engine, self._scorer, self._row, self._context = engine, scorer, row, context
        self._options, self._scope = options, scope
        self._caps = Caps(engine.catalogue, options.max_per)
        self._taken: set[str] = set()
        self._has_passed_over = False

    def _leaders(self, options: RankOptions, within: Mask | None = None) -> Leaders:
        catalogue, scope = self._engine.catalogue, self._scope
        if within is not None:
            scope = (scope or Scope.whole(catalogue)).narrowed(within)
        pool = candidates_of(self._engine, self._scorer, self._row, self._context, options, scope)
        if not len(pool.positions):
            return NO_LEADERS
        found = self._scorer.best(
            np.array([self._row]),
            [pool.positions],
            options.depth,
            options.order_by == "probability",
            not options.exhaustive,
            [scope.lifts_at(pool.positions) if scope else None],
        )
        best = Scored(*(part[0] for part in found))
        return Leaders.of(catalogue, pool, best, probabilities(best.logits).tolist())

    def _take(self, item: RankedItem, position: int, rule: str | None) -> RankedItem:
        self._taken.add(item.item_id)
        self._caps.count(position)
        if rule and self._options.explain:
            item.rules = [rule]
        return item

    def _is_open(self, item: RankedItem, position: int) -> bool:
        if item.item_id in self._taken:
            return False
        is_admitted = self._caps.admits(position)
        self._has_passed_over |= not is_admitted
        return is_admitted

    def _pinned(self) -> dict[int, RankedItem]:
        options = self._options
        listed = self._engine.catalogue.positions if options.candidates is None else set(options.candidates)
        places = {item_id: at for item_id, at in options.pin if at <= options.k and item_id in listed}
        if not places:
            return {}
        own = replace(options, candidates=list(places), exclude_seen=options.excludes_seen)
        items, positions, _ = self._leaders(own)
        pairs = zip(items, positions, strict=True)
        return {places[item.item_id]: self._take(item, position, "pin") for item, position in pairs}

    def _order(self, leaders: Leaders) -> Iterator[int]:
        """The leaders that are open at the moment that they are asked for."""
        options, (items, positions, scored) = self._options, leaders

        def is_open(at: int) -> bool:
            return self._is_open(items[at], positions[at])

        if not options.diversity or not items:
            return filter(is_open, range(len(items)))
        merits = scored.scores[: len(items)]
        if options.order_by == "probability":
            lifts = self._scope.lifts_at(np.array(positions)) if self._scope else None
            logits = scored.logits[: len(items)]
            merits = logits if lifts is None else log_sigmoid(logits) + lifts
        return diversified(self._engine, np.array(positions), merits, options.diversity, is_open)

    def _best(self, leaders: Leaders) -> Iterator[RankedItem]:
        """When the leaders run out, the items that the caps still admit are ranked anew."""
        options, passed = self._options, list(self._options.exclude)
        while True:
            for at in self._order(leaders):
                rule = "max_per" if self._has_passed_over else None
                yield self._take(leaders.items[at], leaders.positions[at], rule)
            if len(leaders.items) < options.depth:
                return
            passed += (item.item_id for item in leaders.items)
            admitted = ~self._caps.full(self._engine.catalogue.size)
            leaders = self._leaders(replace(options, exclude=passed), admitted)

    def _explored(self) -> Iterator[RankedItem]:
        catalogue, options = self._engine.catalogue, self._options
        size = catalogue.size
        exclude = [*options.exclude, *self._taken]
        wide = replace(options, k=CONTENDERS, diversity=0, max_per={}, exclude=exclude)
        untried = (catalogue.counts.chances[:size] < FEW_CHANCES) & ~self._caps.full(size)
        items, positions, scored = self._leaders(wide, untried)
        for at in drawn(self._engine, np.array(positions, np.int64), scored.scores[: len(items)]).tolist():
            if self._caps.admits(positions[at]):
                yield replace(self._take(items[at], positions[at], None), explored=True)

    def items(self, leaders: Leaders) -> list[RankedItem]:
        options, pinned, best = self._options, self._pinned(), self._best(leaders)
        room = options.k - len(pinned)
        if len(leaders.items) < options.depth:
            room = min(room, len(leaders.items) - len(pinned))
        places = explored_places(room, options.explore) if options.explore else []
        others = list(islice(best, room - len(places)))
        if places:
            explored = list(islice(self._explored(), len(places)))
            others += islice(best, room - len(others) - len(explored))
            others = placed(others, {at + 1: item for at, item in zip(places, explored, strict=False)})
        return placed(others, pinned)
