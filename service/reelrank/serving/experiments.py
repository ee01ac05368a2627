"""A worker's part in experiments: it counts events towards them, and takes its turn to look at them."""

import asyncio
import logging
import time
from collections.abc import Sequence

from msgspec.structs import replace

from reelrank.errors import ConflictError, RegistryError
from reelrank.experiments.counters import count, measures
from reelrank.experiments.results import look_if_due
from reelrank.registry import Registry
from reelrank.serving.deployment import Versions
from reelrank.serving.scenarios import Scenarios
from reelrank.state import OURS, Experiment, State
from reelrank.store.base import Store, Write
from reelrank.store.records import Event

log = logging.getLogger(__name__)

_RETRY_SECONDS = 60


class Experiments:
    def __init__(self, store: Store, registry: Registry, versions: Versions, scenarios: Scenarios) -> None:
        """Figures are split by stored scenarios alone, so that no client can add counters."""
        self._store, self._registry, self._versions, self._scenarios = store, registry, versions, scenarios
        self._retry_at = 0.0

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
        return state

    async def tallied(self, writes: Sequence[Write]) -> Sequence[Write]:
        """The same writes of events, each with what it adds to the running experiments."""
        events = [(write, write.entry) for write in writes if isinstance(write.entry, Event)]
        state = await self._with_variants({event.variant for _, event in events if event.variant})
        deployment = self._versions.deployment
        # A canary that this worker has not loaded yet, or cannot, has no users here.
        loaded = (deployment.canary and deployment.canary.version, deployment.share)
        running = [
            one for one in state.running if one.kind == "variant" or (one.treatment, one.share) == loaded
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
        if self._versions.state.experiments:
            await look_if_due(self._store, self._registry)
