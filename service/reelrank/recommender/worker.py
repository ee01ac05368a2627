"""Put one worker's parts together, and run its background duties."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import NamedTuple

from reelrank.recommender.people import People
from reelrank.recommender.reading import Reader
from reelrank.recommender.upkeep import Upkeep, repeat
from reelrank.recommender.versions import Versions
from reelrank.recommender.writing import Writer
from reelrank.registry import Registry
from reelrank.settings import Settings
from reelrank.store.base import Store
from reelrank.store.opening import open_store

# A large store takes longer to fill than a start should; the rest happens while serving.
_START_SECONDS = 10


class Worker(NamedTuple):
    registry: Registry
    store: Store
    versions: Versions
    upkeep: Upkeep
    reader: Reader
    writer: Writer


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Worker]:
    """Raises unless both the active version and the store work: a typo should not start degraded."""
    registry = Registry.at(settings.home, settings.models)
    versions = Versions(registry, settings.provider, settings.threads)
    await versions.start()
    redis_url = settings.redis_url.get_secret_value() if settings.redis_url else None
    async with open_store(settings.home, redis_url, settings.store_timeout) as store:
        await store.status([])
        upkeep = Upkeep(store, registry, versions)
        await upkeep.watch()
        duties = {
            upkeep.watch: 0.25,
            upkeep.mend: 0.1,
            upkeep.copy_versions: 0.1,
            upkeep.tidy: 1,
            versions.follow: 0.5,
        }
        tasks = [asyncio.create_task(repeat(duty, seconds)) for duty, seconds in duties.items()]
        try:
            for _ in range(_START_SECONDS * 20):
                if upkeep.current and not upkeep.status.missing:
                    break
                await asyncio.sleep(0.05)
            with closing(Reader(versions, People(store), upkeep, settings.max_heavy)) as reader:
                yield Worker(
                    registry, store, versions, upkeep, reader, Writer(store, registry, versions, upkeep)
                )
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
