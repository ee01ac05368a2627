"""Choose the store."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from reelrank.store.base import Store
from reelrank.store.embedded import EmbeddedStore
from reelrank.store.redis_link import Link
from reelrank.store.redis_store import RedisStore


@asynccontextmanager
async def open_store(home: Path, redis_url: str | None, read_timeout: float = 0.15) -> AsyncIterator[Store]:
    store = RedisStore(Link(redis_url, read_timeout)) if redis_url else EmbeddedStore(home / "store.sqlite")
    try:
        yield store
    finally:
        await store.close()
