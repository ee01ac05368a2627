"""A lock across processes and machines that frees itself when its holder dies."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from reelrank.errors import StoreError
from reelrank.store.base import Store


class Lease:
    def __init__(self, store: Store, name: str, seconds: float) -> None:
        self._store, self._name, self._seconds = store, name, seconds
        self._holder = secrets.token_hex(8)
        self._lost = False
        self._expires = 0.0

    @property
    def held(self) -> bool:
        """Check this before a step that only one holder may take."""
        return not self._lost and time.monotonic() < self._expires

    async def _renew(self) -> None:
        asked = time.monotonic()
        if await self._store.acquire(self._name, self._holder, self._seconds):
            self._expires = asked + self._seconds
        else:
            self._lost = True

    async def _keep(self) -> None:
        while not self._lost:
            await asyncio.sleep(self._seconds / 4)
            with suppress(StoreError):
                await self._renew()

    @asynccontextmanager
    async def tried(self) -> AsyncIterator[bool]:
        """Yield whether the lease was free. It is renewed for as long as the event loop runs."""
        await self._renew()
        keeper = asyncio.create_task(self._keep())
        try:
            yield not self._lost
        finally:
            keeper.cancel()
            with suppress(StoreError):
                await self._store.release(self._name, self._holder)
