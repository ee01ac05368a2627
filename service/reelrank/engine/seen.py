"""Which of a user's items count as seen, for `exclude_seen` and `only_seen`."""

from collections.abc import Callable, Iterable, Sequence

from reelrank import events
from reelrank.engine.engine import Engine
from reelrank.engine.query import Earlier, QueryContext
from reelrank.features.history import Action


def _counts(engine: Engine, types: bool | Sequence[str], field: str) -> Callable[[Action], bool]:
    if not isinstance(types, bool):
        named = events.checked_types(engine.schema, types, field)
        return lambda action: events.type_and_rating(action)[0].casefold() in named
    # Who has only looked at an item has not had it, unless looking is all that this log knows.
    browsing = (events.VIEW, events.CART)
    return lambda action: events.kind_of(engine.schema, action) not in browsing or engine.liking(action) == 1


def all_earlier(context: QueryContext, types: bool | Sequence[str]) -> Earlier | None:
    """The older part of a long history, if all of it counts as seen. `seen_items` then leaves it out."""
    earlier = context.earlier
    return (
        earlier
        if earlier and types is True and not earlier.has_types and not _has_types(context.actions)
        else None
    )


def _has_types(actions: Iterable[Action]) -> bool:
    return any(isinstance(action, str) for action in set(actions))


def seen_items(engine: Engine, context: QueryContext, types: bool | Sequence[str], field: str) -> list[str]:
    """A return takes a purchase back. It still counts as seen where all that was seen is to be left out."""
    if context.earlier and not all_earlier(context, types):
        earlier = context.earlier
        context = context._replace(
            seen=earlier.items + context.seen, actions=earlier.actions + context.actions
        )
    if types is True and not _has_types(context.actions):
        return context.seen
    actions = set(context.actions)
    counted = set(filter(_counts(engine, types, field), actions))
    returns = {action for action in actions if events.kind_of(engine.schema, action) == events.RETURN}
    if types is True and field == "exclude_seen":
        returns = set()
    elif types is not True:
        returns -= counted
    purchases = {
        action
        for action in counted
        if types is True or events.kind_of(engine.schema, action) == events.PURCHASE
    }
    found: dict[tuple[str, bool], None] = {}
    for item_id, action in zip(context.seen, context.actions, strict=True):
        if action in returns:
            found.pop((item_id, True), None)
        elif action in counted:
            found[item_id, action in purchases] = None
    return [item_id for item_id, _ in found]
