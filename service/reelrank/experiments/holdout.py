"""A share of users who get the plain popular list, to show what personalisation adds for the others."""

from msgspec.structs import replace

from reelrank.engine.ranking import RankOptions
from reelrank.state import Experiment, State
from reelrank.store.records import digest

PERSONALISED, POPULAR = "personalised", "popular"


def running(state: State) -> Experiment | None:
    return next((one for one in state.experiments if one.kind == "holdout" and not one.ended), None)


def started(state: State, share: float, goal: str) -> State:
    """`share` percent are held out. Another share moves users between the sides, so counting starts again."""
    before = running(state)
    if before and before.share == 100 - share:
        return state.with_edited(before, goal=goal)
    experiment = Experiment("holdout", PERSONALISED, POPULAR, 100 - share, goal)
    return state.with_ended(before, "replaced").with_started(experiment)


def is_held_out(experiment: Experiment, user_id: str) -> bool:
    # Salted with the experiment, so that the next holdout falls on other users.
    return int(digest(f"{experiment.id}:{user_id}"), 16) % 10_000 >= (experiment.share or 100) * 100


def options_for(state: State, user_id: str | None, options: RankOptions) -> RankOptions:
    """A search, or a list about given items, would make no sense as a popular list, and stays as it is."""
    if not user_id or not (experiment := running(state)) or not is_held_out(experiment, user_id):
        return options
    if options.order_by == "trending" or options.seeds or options.query:
        return options
    return replace(options, order_by="popular")
