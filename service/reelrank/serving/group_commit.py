"""Let requests that post events together share a store round trip, or a sync to disk."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence

from reelrank.store.base import Write

# Small enough that a worker prepares one group while the store works on another.
_REQUESTS, _WRITES = 8, 1000

# Stores writes, and returns those that were not duplicates.
Append = Callable[[Sequence[Write]], Coroutine[None, None, Sequence[Write]]]


class _Group:
    def __init__(self, append: Append) -> None:
        self.writes: list[Write] = []
        self.places = _REQUESTS
        self.fresh = asyncio.create_task(self._commit(append))

    async def _commit(self, append: Append) -> Sequence[Write]:
        self.places = 0
        return await append(self.writes)


class GroupCommit:
    """A group is what arrives in one turn of the event loop. Its requests succeed or fail together."""

    def __init__(self, append: Append) -> None:
        self._append = append
        self._group: _Group | None = None

    async def append(self, writes: Sequence[Write]) -> int:
        """Return how many of these were not duplicates."""
        group = self._group
        if not group or not group.places or len(group.writes) + len(writes) > _WRITES:
            group = self._group = _Group(self._append)
        group.places -= 1
        group.writes += writes
        fresh = await group.fresh
        if len(fresh) == len(group.writes):
            return len(writes)
        return len(set(map(id, writes)).intersection(map(id, fresh)))
