"""Record the result of an experiment that a command has just ended, before the store can lose it."""

import asyncio
import logging
import time
from pathlib import Path

from reelrank.errors import StoreError
from reelrank.experiments.counters import experiment_of
from reelrank.experiments.results import record_one, unrecorded_ends
from reelrank.registry import Registry
from reelrank.store.opening import open_store

log = logging.getLogger(__name__)

# A running server notices an end within a second.
_WAIT_SECONDS = 3


def read_counters(home: Path, redis_url: str | None) -> dict[str, float]:
    async def read() -> dict[str, float]:
        async with open_store(home, redis_url) as store:
            return await store.tallies()

    return asyncio.run(read())


def record_ended(registry: Registry, home: Path, redis_url: str | None) -> None:
    """A command that was not told where the store is waits for a server to do it."""
    state = registry.state()
    if not (ended := unrecorded_ends(registry, state)):
        return
    if not redis_url and not (home / "store.sqlite").exists():
        deadline = time.monotonic() + _WAIT_SECONDS
        while unrecorded_ends(registry, state) and time.monotonic() < deadline:
            time.sleep(0.1)
        return
    try:
        counters = read_counters(home, redis_url)
    except StoreError as error:
        log.warning("the experiment's result is that of its last look, until the store is back: %s", error)
        return
    counted = set(map(experiment_of, counters))
    for experiment in ended:
        if experiment.id in counted:
            record_one(registry, experiment, counters)
