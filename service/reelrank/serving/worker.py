"""Put one worker's parts together, and run its background duties."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from typing import NamedTuple

from reelrank.archive.ownership import claim_store
from reelrank.errors import ReelrankError
from reelrank.registry import Registry
from reelrank.serving.deployment import Versions
from reelrank.serving.experiments import Experiments
from reelrank.serving.item_writer import ItemWriter
from reelrank.serving.reader import Reader
from reelrank.serving.receipts import Receipts
from reelrank.serving.results import Results
from reelrank.serving.scenarios import Scenarios
from reelrank.serving.sync import StoreSync
from reelrank.serving.users import UserLoader
from reelrank.serving.writer import Writer
from reelrank.settings import Settings
from reelrank.store.base import Store, is_cancelled
from reelrank.store.opening import open_store

log = logging.getLogger(__name__)

# A large store takes longer to fill than a start should; the rest happens while serving.
_START_SECONDS = 10


class Worker(NamedTuple):
    registry: Registry
    store: Store
    versions: Versions
    sync: StoreSync
    reader: Reader
    writer: Writer
    items: ItemWriter
    scenarios: Scenarios
    experiments: Experiments
    results: Results


async def _repeat(duty: Callable[[], Awaitable[None]], seconds: float) -> None:
    """Run a duty until cancelled. A failure is logged when it first appears, and the duty goes on."""
    last_failure = None
    while not is_cancelled():
        try:
            await duty()
            last_failure = None
        except Exception as error:
            if repr(error) != last_failure:
                log.error(
                    "%s failed: %s", duty.__name__, error, exc_info=not isinstance(error, ReelrankError)
                )
            last_failure = repr(error)
        await asyncio.sleep(seconds)


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Worker]:
    """Raises unless both the active version and the store work: a typo should not start degraded."""
    registry = Registry.at(settings.home, settings.models)
    versions = Versions(registry, settings.provider, settings.threads)
    await versions.start()
    redis_url = settings.redis_url.get_secret_value() if settings.redis_url else None
    async with open_store(settings.home, redis_url, settings.store_timeout) as store:
        await store.check_settings()
        owner = await claim_store(store, registry, serving=True, take_over=settings.take_over)
        receipts = Receipts(store, registry)
        await receipts.read_receipts()
        sync = StoreSync(store, registry, versions, owner)
        await sync.watch()
        await sync.follow_erasures()
        scenarios = Scenarios(registry)
        experiments = Experiments(store, registry, versions, scenarios)
        results = Results(store, registry, versions)
        duties = {
            sync.watch: 0.25,
            sync.follow_erasures: 0.25,
            sync.mend: 0.1,
            sync.copy_versions: 0.1,
            sync.tidy: 1,
            receipts.note_receipts: receipts.seconds,
            versions.follow: 0.5,
            scenarios.follow_scenarios: 1,
            experiments.look: 0.25,
            results.save_searches: 5,
        }
        tasks = [asyncio.create_task(_repeat(duty, seconds)) for duty, seconds in duties.items()]
        try:
            for _ in range(_START_SECONDS * 20):
                if sync.current and not sync.status.missing:
                    break
                await asyncio.sleep(0.05)
            versions.serves = True
            with closing(
                Reader(versions, UserLoader(store, sync.erasures), sync, settings.max_heavy)
            ) as reader:
                writer = Writer(store, registry, versions, sync, experiments)
                items = ItemWriter(store, versions, sync)
                yield Worker(
                    registry, store, versions, sync, reader, writer, items, scenarios, experiments, results
                )
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            with suppress(ReelrankError):
                await results.save_searches()
