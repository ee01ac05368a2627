"""A worker's copy of the registry's scenarios."""

import asyncio
import time

from msgspec import Raw

from reelrank import scenarios
from reelrank.errors import InputError
from reelrank.registry import Registry
from reelrank.scenarios import Expected, Scenario


class Scenarios:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self.stored: dict[str, Scenario] = {}
        self.previous: dict[str, Raw] = {}
        self._content: bytes | None = None
        self._reading, self._read_at = asyncio.Lock(), -1.0

    async def follow_scenarios(self) -> None:
        """Callers that wait together share one read. If it fails, what is known goes on serving."""
        asked = time.monotonic()
        async with self._reading:
            if self._read_at < asked:
                started = time.monotonic()
                content = await asyncio.to_thread(self._read)
                if content != self._content:
                    file = scenarios.parse(content)
                    self.stored, self.previous, self._content = file.scenarios, file.previous, content
                self._read_at = started

    def _read(self) -> bytes | None:
        content = self._registry.read(scenarios.FILE)
        if content is None and self.stored:
            self._registry.check_present()
        return content

    async def named(self, name: str) -> Scenario:
        if name not in self.stored:
            # Another worker may have saved it a moment ago.
            await self.follow_scenarios()
        if name not in self.stored:
            raise InputError("scenario", scenarios.missing(self.stored))
        return self.stored[name]

    async def save(self, name: str, scenario: Scenario | None, expected: Expected) -> None:
        await asyncio.to_thread(self._registry.check_present)
        await asyncio.to_thread(scenarios.save, self._registry, name, scenario, expected)
        await self.follow_scenarios()
