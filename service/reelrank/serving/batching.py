"""Let concurrent requests share their fixed costs: a store round trip, and a run of each graph."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_LARGEST = 32
# Turns of the event loop, each of microseconds, that a reply takes to leave and a request to get here.
_QUIET_TURNS = 8


class Batcher(Generic[Job, Result]):
    """A batch is whatever has arrived by the time the event loop falls quiet. Nobody waits on a timer."""

    def __init__(self, work: Callable[[Sequence[Job]], Awaitable[Sequence[Result]]]) -> None:
        self._work = work
        self._waiting: list[tuple[Job, asyncio.Future[Result]]] = []
        self._pump: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if self._pump is None:
            self._pump = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:_LARGEST], self._waiting[_LARGEST:]
            await self._settle(batch)
            if self._waiting or len(batch) > 1:
                await self._until_quiet()
        self._pump = None

    async def _until_quiet(self) -> None:
        """Let the finished requests reply, and those already on their way in join the next batch."""
        quiet = 0
        while quiet < _QUIET_TURNS:
            before = len(self._waiting)
            await asyncio.sleep(0)
            if len(self._waiting) >= _LARGEST:
                return
            quiet = 0 if len(self._waiting) > before else quiet + 1

    async def _settle(self, batch: list[tuple[Job, asyncio.Future[Result]]]) -> None:
        try:
            results = await self._work([job for job, _ in batch])
        # Raised again in the request that waits for it.
        except Exception as error:
            if len(batch) > 1:
                # One request's mistake must not fail the others.
                await self._settle(batch[: len(batch) // 2])
                await self._settle(batch[len(batch) // 2 :])
            elif not batch[0][1].done():
                batch[0][1].set_exception(error)
            return
        for (_, future), result in zip(batch, results, strict=True):
            if not future.done():
                future.set_result(result)
