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
from msgspec.structs import replace

from reelrank.errors import RegistryError
from reelrank.experiments.counters import Sums, experiment_of, is_amount, sums
from reelrank.experiments.lift import Lift
from reelrank.experiments.measures import Measure, holdout_summary, measured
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


class Look(Struct, frozen=True):
    at: float
    lift: Lift


class Results(Struct, frozen=True):
    """`lift` is that of the experiment's goal, and `looks` are its earlier values, oldest first."""

    format_version: int = _FORMAT
    lift: Lift = Lift()
    # Why there are no figures for the goal.
    note: str | None = None
    # For a holdout: what personalisation adds, in plain words.
    summary: str | None = None
    measures: dict[str, Measure] = {}
    scenarios: dict[str, dict[str, Measure]] = {}
    looks: tuple[Look, ...] = ()
    # The time of the last look at which the control had new events, and their sum.
    control_seen: tuple[float, float] = (0, 0)
    # The sum of both sides' counts.
    events: float = 0
    # Whether this was recorded after the experiment's end.
    final: bool = False


def _with_sums(experiment: Experiment, before: Results, counted: Sums) -> Results:
    now, overall = time.time(), counted.get("", {})
    counts = [sums.sum(1) for name, sums in overall.items() if not is_amount(name)]
    control, treatment, _ = map(float, sum(counts, np.zeros(3)))
    seen = before.control_seen if before.looks and control == before.control_seen[1] else (now, control)
    is_silent = experiment.kind == "variant" and now - seen[0] > _SILENT_SECONDS
    # Sums only grow, unless the store has lost them. The record then stands until they have caught up.
    if is_silent or control + treatment < before.events:
        return replace(before, control_seen=seen)
    measures = measured(experiment, overall)
    return Results(
        measures=measures,
        scenarios={name: measured(experiment, part) for name, part in sorted(counted.items()) if name},
        looks=_thinned((*before.looks, Look(experiment.ended or now, _lift(experiment, measures)))),
        control_seen=seen,
        events=control + treatment,
    )


def _lift(experiment: Experiment, measures: Mapping[str, Measure]) -> Lift:
    return measures[experiment.goal].lift if experiment.goal in measures else Lift()


def _note(experiment: Experiment, measures: Mapping[str, Measure]) -> str | None:
    goal = measures.get(experiment.goal)
    if goal is None:
        return (
            f"Nothing has counted as {experiment.goal} yet. Measures so far: {', '.join(measures) or 'none'}."
        )
    return goal.note or ("Too few users so far." if goal.lift.estimate is None else None)


def _looked_again(experiment: Experiment, before: Results, counters: Mapping[str, float]) -> Results:
    counted = sums(experiment, counters)
    found = _with_sums(experiment, before, counted) if counted or not before.looks else before
    # From the measures, since the goal may have changed while they stood still.
    return replace(
        found,
        lift=_lift(experiment, found.measures),
        note=_note(experiment, found.measures),
        summary=holdout_summary(experiment, found.measures) if experiment.kind == "holdout" else None,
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


def record_one(registry: Registry, experiment: Experiment, counters: Mapping[str, float]) -> Results:
    found = replace(results(registry, experiment, counters), final=bool(experiment.ended))
    registry.write(_file(experiment), msgspec.json.encode(found))
    return found


def unrecorded_ends(registry: Registry, state: State) -> list[Experiment]:
    """Those that ended since the last look that was due, and whose result may exist only in the store."""
    lately = [one for one in state.experiments if one.ended and time.time() - one.ended < LOOK_SECONDS]
    return [one for one in lately if not _recorded(registry, one).final]


async def record_ends(store: Store, registry: Registry, state: State) -> None:
    if ended := await asyncio.to_thread(unrecorded_ends, registry, state):
        counters = await store.tallies()
        for experiment in ended:
            await asyncio.to_thread(record_one, registry, experiment, counters)


def record(registry: Registry, counters: Mapping[str, float]) -> list[str]:
    """Store a look at each experiment, and return the counters that are no longer needed."""
    registry.check_present()
    state, counted, now = registry.state(), set(map(experiment_of, counters)), time.time()
    for experiment in state.experiments:
        if experiment.id in counted:
            seen_at, events = record_one(registry, experiment, counters).control_seen
            # An experiment that the command has started waits for the other system's first event.
            is_gone = experiment.kind == "variant" and events and now - seen_at > _GONE_SECONDS
            if is_gone and not experiment.ended:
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
