"""Each measure of an experiment on both sides, with its lift or the reason why it has none."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from reelrank.events import IMPRESSION
from reelrank.experiments.counters import BUCKETS, REVENUE, TREATMENT, UNLABELLED, UNWANTED
from reelrank.experiments.lift import Floats, Lift, capped, lift
from reelrank.state import POSITIVE, Experiment

# Two working recommenders seldom differ by this factor, and a missing label easily makes them.
_SUSPECT_RATIO = 4


class Side(Struct, frozen=True):
    total: float
    shown: int
    # Per item shown, if the sides are compared so.
    rate: float | None


class Measure(Struct, frozen=True):
    control: Side
    treatment: Side
    lift: Lift
    # Why the sides cannot be compared.
    note: str | None = None
    # For a holdout: how much of the treatment's total is owed to the lift, and the ends of its interval.
    added: tuple[float, float, float] | None = None


def _label_problem(name: str, amounts: Floats, shown: Floats) -> str | None:
    """Where the client labels the sides, a label that it forgets would pass for a great difference."""
    totals, items = abs(capped(amounts[:UNLABELLED]).sum(1)), capped(shown[:UNLABELLED]).sum(1)
    how = "the other system's with its `variant`, and reelrank's with a `request_id`."
    if not (amounts[:UNLABELLED].any(1).all() and shown[:UNLABELLED].any(1).all()):
        return f"Both sides need impressions and {name} events: {how}"
    if not items.all():
        return None
    rates, stray, stray_items = totals / items, abs(amounts[UNLABELLED].sum()), shown[UNLABELLED].sum()
    could_explain = stray > totals[rates.argmin()] or stray_items > items[rates.argmax()]
    if could_explain and rates.max() > _SUSPECT_RATIO * rates.min():
        return (
            f"The sides are so far apart that labels seem to be missing: {name} has {stray:,.0f} on neither "
            f"side, and impressions {stray_items:,.0f}. Label every event: {how}"
        )
    return None


def _added(amounts: Floats, found: Lift) -> tuple[float, float, float] | None:
    if found.estimate is None or found.low is None or found.high is None or found.estimate <= -1:
        return None
    without = float(capped(amounts)[TREATMENT].sum()) / (1 + found.estimate)
    return without * found.estimate, without * found.low, without * found.high


def measured(experiment: Experiment, counted: Mapping[str, Floats]) -> dict[str, Measure]:
    all_shown = counted.get(IMPRESSION, np.zeros((3, BUCKETS)))
    shown = exposures = all_shown[:UNLABELLED]
    # An owner asks what a customer brings, however many lists that took.
    per_item = bool(shown.any(1).all()) and experiment.kind != "holdout"
    if not per_item and experiment.share:
        # The split itself says how many users each side has, seen or not.
        exposures = np.outer([100 - experiment.share, experiment.share], np.ones(BUCKETS))
    measures = {}
    for counter in sorted(counted.keys() - {IMPRESSION}):
        name, amounts = counter.removeprefix(UNWANTED), counted[counter][:UNLABELLED]
        control, treatment = (
            Side(float(total), int(items), float(total / items) if per_item else None)
            for total, items in zip(amounts.sum(1), shown.sum(1), strict=True)
        )
        note = _label_problem(name, counted[counter], all_shown) if experiment.kind == "variant" else None
        found = Lift() if note else lift(amounts, exposures, counter.startswith(UNWANTED))
        added = _added(amounts, found) if experiment.kind == "holdout" else None
        measures[name] = Measure(control, treatment, found, note, added)
    return measures


def _in_words(name: str, measure: Measure | None) -> str:
    what = "revenue" if name == REVENUE else "likes" if name == POSITIVE else f"`{name}`"
    if measure is None or measure.added is None:
        return f"Too few users have counted towards {what} to say what personalisation adds."
    found, (added, least, most) = measure.lift, measure.added
    if found.verdict == "too early":
        return (
            f"It is too early to say what personalisation adds to {what}: "
            f"so far between {found.low:+.0%} and {found.high:+.0%}."
        )
    more, ends = "more" if added > 0 else "less", sorted([abs(least), abs(most)])
    return (
        f"Per user, personalised lists brought {abs(found.estimate or 0):.0%} {more} in {what} "
        f"than the popular list: about {abs(added):,.0f} {more} so far "
        f"(between {ends[0]:,.0f} and {ends[1]:,.0f})."
    )


def holdout_summary(experiment: Experiment, measures: Mapping[str, Measure]) -> str:
    """About the goal, and about money if any was reported."""
    names = dict.fromkeys([experiment.goal, *({REVENUE} & measures.keys())])
    return " ".join(_in_words(name, measures.get(name)) for name in names)
