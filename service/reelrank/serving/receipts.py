"""One worker at a time keeps the registry's note of acknowledged writes up to date."""

import asyncio
import secrets

from reelrank.archive.receipts import read_counts, write_counts
from reelrank.registry import Registry
from reelrank.store.base import Store, WriteCounts


class Receipts:
    def __init__(self, store: Store, registry: Registry) -> None:
        self._store, self._registry = store, registry
        self._holder = secrets.token_hex(8)
        self._noted: WriteCounts = {}
        # Between two notes. S3 charges for each.
        self.seconds = 1 if registry.is_local else 10

    async def read_receipts(self) -> None:
        self._noted = await asyncio.to_thread(read_counts, self._registry)
        self._store.expect(self._noted)

    async def note_receipts(self) -> None:
        counts = self._store.write_counts()
        if counts != self._noted and await self._store.acquire("receipts", self._holder, 2 * self.seconds):
            await asyncio.to_thread(write_counts, self._registry, counts)
            self._noted = counts
