"""A worker's part in experiments: it counts events towards them, and takes its turn to look at them."""

import asyncio
import logging
import time
from collections.abc import Sequence

from msgspec.structs import replace

from reelrank.errors import ConflictError, InputError, RegistryError
from reelrank.experiments.counters import count, measures
from reelrank.experiments.results import look_if_due, record_ends
from reelrank.registry import Registry
from reelrank.serving.deployment import Versions
from reelrank.serving.scenarios import Scenarios
from reelrank.state import MAX_VARIANTS, OURS, Experiment, State
from reelrank.store.base import Store, Write
from reelrank.store.records import Event

log = logging.getLogger(__name__)

_RETRY_SECONDS = 60


class Experiments:
    def __init__(self, store: Store, registry: Registry, versions: Versions, scenarios: Scenarios) -> None:
        """Figures are split by stored scenarios alone, so that no client can add counters."""
        self._store, self._registry, self._versions, self._scenarios = store, registry, versions, scenarios
        self._retry_at = self._look_at = self._warn_at = 0.0
        self._followed: State | None = None

    async def refuse_new_labels(self, labels: Sequence[str | None]) -> None:
        """For events under a public key, which anyone can read off a page, and so may start no experiment."""

        def first_new(state: State) -> int | None:
            known = {None, OURS, *(one.control for one in state.running if one.kind == "variant")}
            return next((at for at, label in enumerate(labels) if label not in known), None)

        if first_new(self._versions.state) is None:
            return
        # It may have been started a moment ago.
        if (at := first_new(await asyncio.to_thread(self._registry.state))) is not None:
            problem = "no running experiment has this label. To start one: reelrank models experiment LABEL"
            raise InputError(f"events.{at}.variant", problem)

    async def _with_variants(self, labels: set[str]) -> State:
        """The first event from another system starts its experiment."""

        def start(state: State) -> State:
            for label in sorted(labels):
                if state.lacks_variant(label):
                    state = state.with_started(Experiment("variant", OURS, label))
            return state

        state = self._versions.state
        if any(map(state.lacks_variant, labels)) and time.monotonic() > self._retry_at:
            try:
                return await asyncio.to_thread(self._registry.change, start, state)
            except ConflictError:
                # This worker is about to follow the change, and the next such event tries again.
                pass
            except RegistryError as error:
                log.error("an experiment against another system could not start: %s", error)
                self._retry_at = time.monotonic() + _RETRY_SECONDS
        elif time.monotonic() > self._warn_at and not all(map(state.variant_experiment, labels - {OURS})):
            log.warning("a `variant` label is not counted: at most %d experiments run at once", MAX_VARIANTS)
            self._warn_at = time.monotonic() + _RETRY_SECONDS
        return state

    async def tallied(self, writes: Sequence[Write]) -> Sequence[Write]:
        """The same writes of events, each with what it adds to the running experiments."""
        events = [(write, write.entry) for write in writes if isinstance(write.entry, Event)]
        state = await self._with_variants({event.variant for _, event in events if event.variant})
        deployment = self._versions.deployment
        # A canary that this worker has not loaded yet, or cannot, has no users here.
        loaded = (deployment.canary and deployment.canary.version, deployment.share)
        running = [
            one for one in state.running if one.kind != "canary" or (one.treatment, one.share) == loaded
        ]
        if not running:
            return writes
        tallied = []
        for write, event in events:
            in_canary = deployment.serving([event.user_id]) is deployment.canary
            scenario = (event.request_id or "").partition("~")[2]
            amounts = measures(deployment.active.schema, event)
            tallies = count(
                running, event, amounts, in_canary, scenario if scenario in self._scenarios.stored else ""
            )
            tallied.append(replace(write, tallies=tallies))
            if len(tallied) % 500 == 0:
                await asyncio.sleep(0)
        return tallied

    async def look(self) -> None:
        state = self._versions.state
        if state != self._followed:
            # Noted first: after a failure, the next look records them.
            self._followed = state
            await record_ends(self._store, self._registry, state)
        if state.experiments and time.monotonic() > self._look_at:
            self._look_at = time.monotonic() + _RETRY_SECONDS
            await look_if_due(self._store, self._registry)
