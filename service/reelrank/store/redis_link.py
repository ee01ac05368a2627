"""Send commands to Redis: pipelined, within a deadline, with its errors translated."""

import asyncio
from collections.abc import Sequence
from typing import Any

from redis.asyncio import RedisCluster
from redis.exceptions import RedisClusterException, RedisError

from reelrank.errors import StoreError
from reelrank.store.redis_client import connect, disconnect, follow_master

Command = tuple[str | bytes | int | float, ...]

# redis-py's pool raises at 100 connections instead of queueing.
_CONNECTIONS = 32
_DEADLINE_STEPS = 5


class Link:
    def __init__(self, url: str, read_timeout: float) -> None:
        self._client = connect(url)
        self.clustered = isinstance(self._client, RedisCluster)
        self._read_timeout = read_timeout
        self._slots = asyncio.Semaphore(_CONNECTIONS)
        self._tasks: set[asyncio.Task[Any]] = set()
        # Why Redis counts as down. Requests then fail at once, until a `probe` succeeds.
        self._failure: str | None = None

    def _check(self) -> None:
        if self._failure:
            raise StoreError(self._failure)

    async def _pipeline(self, commands: Sequence[Command]) -> list[Any]:
        async with self._slots:
            try:
                if isinstance(self._client, RedisCluster):
                    pipeline: Any = self._client.pipeline()
                else:
                    pipeline = self._client.pipeline(transaction=False)
                for command in commands:
                    pipeline.execute_command(*command)
                # Raising is left to us, since redis-py's message would quote the command's data.
                replies: list[Any] = await pipeline.execute(raise_on_error=False)
                for reply in replies:
                    if isinstance(reply, Exception):
                        raise reply
            except (RedisError, RedisClusterException, OSError) as error:
                hint = " For a Cluster, use redis+cluster://." if "Moved" in type(error).__name__ else ""
                raise StoreError(f"Redis failed: {type(error).__name__}: {error}{hint}") from error
        return replies

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        self._check()
        return await self._pipeline(commands) if commands else []

    async def probe(self, commands: Sequence[Command]) -> list[Any]:
        """Send even while Redis counts as down, and let the result decide whether it does."""
        await follow_master(self._client)
        try:
            replies = await self._pipeline(commands)
        except StoreError as error:
            self._failure = str(error)
            raise
        self._failure = None
        return replies

    async def read(self, commands: Sequence[Command]) -> list[Any]:
        """Send within the read timeout. Missing it makes Redis count as down."""
        self._check()
        # At the deadline the task is left to end by itself: cancelling it would drop a good connection.
        task = asyncio.create_task(self._pipeline(commands))
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        try:
            # In steps, so that a pause of this process uses up one step and is not blamed on Redis.
            for _ in range(_DEADLINE_STEPS):
                await asyncio.wait([task], timeout=self._read_timeout / _DEADLINE_STEPS)
                if task.done():
                    return task.result()
            raise StoreError(f"Redis did not answer within {self._read_timeout * 1000:.0f} ms")
        except StoreError as error:
            self._failure = str(error)
            raise

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            # Its callers were told at the deadline; asyncio would log the error as unseen.
            task.exception()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await disconnect(self._client)
