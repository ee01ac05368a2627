"""An experiment's results from the store's counters, and the record of them that the registry keeps."""

import asyncio
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import msgspec
import numpy as np
from msgspec import Struct

from reelrank.errors import RegistryError
from reelrank.events import IMPRESSION
from reelrank.experiments.counters import BUCKETS, CONTROL, TREATMENT, UNWANTED, experiment_of, sums
from reelrank.experiments.lift import Floats, Lift, lift
from reelrank.registry import Registry
from reelrank.state import Experiment, State
from reelrank.store.base import Store

LOOK_SECONDS = 600
_FOLDER, _FORMAT = "experiments", 1
_MAX_LOOKS = 200
# While the other system is silent the periods differ, so its results stand still, and later they end.
_SILENT_SECONDS, _GONE_SECONDS = 3600, 24 * 3600
# Workers have stopped counting this long after the end.
_SETTLED_SECONDS = 30


class Side(Struct, frozen=True):
    total: float
    shown: int
    # Per item shown, if both sides report impressions.
    rate: float | None


class Measure(Struct, frozen=True):
    control: Side
    treatment: Side
    lift: Lift


class Look(Struct, frozen=True):
    at: float
    lift: Lift


class Results(Struct, frozen=True):
    """`lift` is that of the experiment's goal, and `looks` are its earlier values, oldest first."""

    format_version: int = _FORMAT
    lift: Lift = Lift()
    # Why there are no figures for the goal.
    note: str | None = None
    measures: dict[str, Measure] = {}
    scenarios: dict[str, dict[str, Measure]] = {}
    looks: tuple[Look, ...] = ()
    # The time of the last look at which the control had new events, and their sum.
    control_seen: tuple[float, float] = (0, 0)


def _measures(experiment: Experiment, counted: Mapping[str, Floats]) -> dict[str, Measure]:
    shown = counted.get(IMPRESSION, np.zeros((2, BUCKETS)))
    per_item, exposures = bool(shown.any(1).all()), shown
    if not per_item and experiment.share:
        # The split itself says how many users each side has, seen or not.
        exposures = np.outer([100 - experiment.share, experiment.share], np.ones(BUCKETS))
    found = {}
    for name in sorted(counted.keys() - {IMPRESSION}):
        amounts = counted[name]
        control, treatment = (
            Side(float(total), int(items), float(total / items) if per_item else None)
            for total, items in zip(amounts.sum(1), shown.sum(1), strict=True)
        )
        # Where the client labels the sides, none at all on one of them means that the label is missing.
        unlabelled = experiment.kind == "variant" and not amounts[TREATMENT].any()
        measured = Lift() if unlabelled else lift(amounts, exposures, name.startswith(UNWANTED))
        found[name.removeprefix(UNWANTED)] = Measure(control, treatment, measured)
    return found


def _note(experiment: Experiment, measures: Mapping[str, Measure]) -> str | None:
    goal = measures.get(experiment.goal)
    if goal is None:
        return (
            f"Nothing has counted as {experiment.goal} yet. Measures so far: {', '.join(measures) or 'none'}."
        )
    if experiment.kind == "variant" and not (goal.control.rate and goal.treatment.rate):
        return (
            f"Both sides need impressions and {experiment.goal} events: "
            "the other system's with its `variant`, and reelrank's with a `request_id`."
        )
    return "Too few users so far." if goal.lift.estimate is None else None


def _looked_again(experiment: Experiment, before: Results, counters: Mapping[str, float]) -> Results:
    now, counted = time.time(), sums(experiment, counters)
    if not counted and before.looks:
        return before
    overall = counted.pop("", {})
    events = float(sum(amounts[CONTROL].sum() for amounts in overall.values()))
    seen = before.control_seen if before.looks and events == before.control_seen[1] else (now, events)
    if experiment.kind == "variant" and now - seen[0] > _SILENT_SECONDS:
        return before
    measures = _measures(experiment, overall)
    found = measures[experiment.goal].lift if experiment.goal in measures else Lift()
    return Results(
        lift=found,
        note=_note(experiment, measures),
        measures=measures,
        scenarios={name: _measures(experiment, part) for name, part in sorted(counted.items())},
        looks=_thinned((*before.looks, Look(experiment.ended or now, found))),
        control_seen=seen,
    )


def _thinned(looks: tuple[Look, ...]) -> tuple[Look, ...]:
    """Drop the look that leaves the smallest gap, so that the series stays evenly spread."""
    if len(looks) <= _MAX_LOOKS:
        return looks
    dropped = min(range(1, len(looks) - 1), key=lambda at: looks[at + 1].at - looks[at - 1].at)
    return looks[:dropped] + looks[dropped + 1 :]


def _file(experiment: Experiment) -> str:
    return f"{_FOLDER}/{experiment.id}.json"


def _recorded(registry: Registry, experiment: Experiment) -> Results:
    # A damaged record costs the earlier looks, and the next look replaces it.
    with suppress(msgspec.DecodeError):
        recorded = msgspec.json.decode(registry.read(_file(experiment)) or b"{}", type=Results)
        if recorded.format_version != _FORMAT:
            raise RegistryError(
                f"{_file(experiment)} has format {recorded.format_version}. Upgrade reelrank."
            )
        return recorded
    return Results()


def results(registry: Registry, experiment: Experiment, counters: Mapping[str, float]) -> Results:
    """As of now. Without counters, as of the last look."""
    return _looked_again(experiment, _recorded(registry, experiment), counters)


def record(registry: Registry, counters: Mapping[str, float]) -> list[str]:
    """Store a look at each experiment, and return the counters that are no longer needed."""
    registry.check_present()
    state, counted, now = registry.state(), set(map(experiment_of, counters)), time.time()
    for experiment in state.experiments:
        if experiment.id in counted:
            found = results(registry, experiment, counters)
            registry.write(_file(experiment), msgspec.json.encode(found))
            if (
                not experiment.ended
                and experiment.kind == "variant"
                and now - found.control_seen[0] > _GONE_SECONDS
            ):
                registry.change(partial(State.with_ended, experiment=experiment, outcome="ended"))
    for name in {f"{_FOLDER}/{name}" for name in registry.names(_FOLDER)} - set(
        map(_file, state.experiments)
    ):
        registry.remove(name)
    needed = {one.id for one in state.experiments if not one.ended or now - one.ended < _SETTLED_SECONDS}
    return [counter for counter in counters if experiment_of(counter) not in needed]


async def look(store: Store, registry: Registry) -> None:
    """Record every experiment's results, and free the counters of those that have ended."""
    # Before the state is read, or the counters of an experiment that has just begun would belong to none.
    counters = await store.tallies()
    await store.drop_tallies(await asyncio.to_thread(record, registry, counters))


async def look_if_due(store: Store, registry: Registry) -> None:
    # The lease is left to expire, which spaces the looks of all workers.
    if await store.acquire("look", secrets.token_hex(8), LOOK_SECONDS):
        await look(store, registry)
