"""Fill a page's shelves one after another, each without what stands on those before it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from reelrank.engine.engine import Engine
from reelrank.engine.query import QueryContext
from reelrank.engine.ranking import Ranking, RankOptions, changed, rank_requests
from reelrank.engine.request import Request, asked_again, requests_of
from reelrank.errors import InputError
from reelrank.events import liking
from reelrank.features.columns import Group
from reelrank.features.encoder import Vocabulary

HISTORY = "history"
# The newest entries of a history that tell what suits the user, and how much each older item counts less.
_ENTRIES, _FADING = 200, 0.95
# Where the history names too few values, they are taken from this many of the user's best items.
_BEST_ITEMS = 50
# A value whose shelf stays empty gives way to the next, so many times.
_SPARE_VALUES = 5


class Shelf(Struct):
    options: RankOptions
    # A feature or an attribute, or HISTORY, for whose values `count` shelves are made.
    for_each: str | None = None
    count: int = 1
    # Whether the caller must learn nothing of items that the rules hide, even if they are in the history.
    is_public: bool = False


class Filled(NamedTuple):
    # Which of the shelves that were asked for it comes from.
    place: int
    ranking: Ranking
    value: Group | None = None
    title: str | None = None


class _Page:
    def __init__(self, engine: Engine, context: QueryContext, vocabulary: Vocabulary | None) -> None:
        self._engine, self._context, self._vocabulary = engine, context, vocabulary
        self._shown: list[str] = []
        self._requests: dict[object, Request] = {}

    def _request(self, options: RankOptions) -> Request:
        """The query graph runs once, and shelves about the same items share what their sources find."""
        about = (*options.seeds, None, options.query)
        if about not in self._requests:
            if first := next(iter(self._requests.values()), None):
                self._requests[about] = asked_again(first, options)
            else:
                self._requests[about] = requests_of(
                    self._engine, [(self._context, options)], self._vocabulary
                )[0]
        return changed(self._requests[about], options)

    def _rank(self, options: RankOptions) -> Ranking:
        return rank_requests([self._request(options)], self._vocabulary)[0]

    def _take(self, options: RankOptions) -> Ranking:
        ranking = self._rank(replace(options, exclude=[*options.exclude, *self._shown]))
        self._shown += (item.item_id for item in ranking.items)
        return ranking

    def _likes(self, shelf: Shelf) -> Counter[str]:
        """The items whose latest event was a like, by its strength and by how recent it is."""
        history, schema, known = self._context.history, self._engine.schema, self._engine.catalogue.positions
        latest = {}
        for item_id, action in islice(zip(history.items[::-1], history.ratings[::-1], strict=True), _ENTRIES):
            if item_id in known and item_id not in latest:
                latest[item_id] = action
        strengths = {action: liking(schema, action) for action in set(latest.values())}
        likes = {
            item_id: strengths[action] * _FADING**age
            for age, (item_id, action) in enumerate(latest.items())
            if strengths[action] > 0
        }
        if shelf.is_public:
            likes = {item_id: likes[item_id] for item_id in self._allowed(list(likes), shelf.options)}
        return Counter(likes)

    def _allowed(self, item_ids: list[str], rules: RankOptions) -> list[str]:
        """Those that the rules could show to someone who has not had them."""
        offered = set(item_ids if rules.candidates is None else rules.candidates)
        if not (candidates := [item_id for item_id in item_ids if item_id in offered]):
            return []
        options = RankOptions(
            k=len(candidates),
            candidates=candidates,
            exclude=rules.exclude,
            filter=rules.filter,
            scenario_filter=rules.scenario_filter,
        )
        return [item.item_id for item in self._rank(options).items]

    def _by_item(self, shelf: Shelf) -> Iterator[tuple[RankOptions, Group, str | None]]:
        options, catalogue = shelf.options, self._engine.catalogue
        if options.seeds or options.query or options.order_by != "score":
            raise InputError(
                "for_each", '"history" cannot go with `similar_to`, `goes_with`, `query` or `order_by`'
            )
        for item_id, _ in self._likes(shelf).most_common():
            yield (
                replace(options, similar_to=[item_id]),
                item_id,
                catalogue.titles[catalogue.positions[item_id]],
            )

    def _suitable(self, shelf: Shelf) -> Iterator[Counter[str]]:
        yield self._likes(shelf)
        best = self._rank(
            replace(shelf.options, k=_BEST_ITEMS, explain=False, pin=(), diversity=0, explore=0)
        )
        yield Counter({item.item_id: _FADING**place for place, item in enumerate(best.items)})

    def _by_value(self, shelf: Shelf, name: str) -> Iterator[tuple[RankOptions, Group, str | None]]:
        catalogue, options, tried = self._engine.catalogue, shelf.options, set[Group]()
        try:
            groups_at = catalogue.column(name).grouping()
        except ValueError as error:
            raise InputError("for_each", f'{error}; or "{HISTORY}"') from None
        for items in self._suitable(shelf):
            weights: dict[Group, float] = {}
            for item_id, weight in items.items():
                position = catalogue.positions.get(item_id)
                for value in () if position is None else groups_at(position):
                    weights[value] = weights.get(value, 0) + weight
            for value in sorted(weights, key=weights.__getitem__, reverse=True):
                if value not in tried:
                    tried.add(value)
                    yield _narrowed(options, name, value), value, None

    def fill(self, place: int, shelf: Shelf) -> Iterator[Filled]:
        if shelf.for_each is None:
            return iter([Filled(place, self._take(shelf.options))])
        choices = self._by_item(shelf) if shelf.for_each == HISTORY else self._by_value(shelf, shelf.for_each)
        tries = islice(choices, shelf.count + _SPARE_VALUES)
        filled = (Filled(place, self._take(options), value, title) for options, value, title in tries)
        return islice((one for one in filled if one.ranking.items), shelf.count)


def _narrowed(options: RankOptions, name: str, value: Group) -> RankOptions:
    """A filter holds one condition for each name, and both filters apply."""
    if name not in options.filter:
        return replace(options, filter={**options.filter, name: value})
    if name not in (stored := options.scenario_filter or {}):
        return replace(options, scenario_filter={**stored, name: value})
    raise InputError("for_each", "may be named in the shelf's filter or in the scenario's, but not in both")


def fill(
    engine: Engine, context: QueryContext, shelves: Sequence[Shelf], vocabulary: Vocabulary | None = None
) -> list[Filled]:
    page, filled = _Page(engine, context, vocabulary), list[Filled]()
    for place, shelf in enumerate(shelves):
        try:
            filled += page.fill(place, shelf)
        except InputError as error:
            raise error.inside(f"shelves.{place}") from None
    return filled
