"""Send commands to Redis: pipelined, within a deadline, with its errors translated."""

import asyncio
from collections.abc import Sequence
from typing import Any

from redis.asyncio import RedisCluster
from redis.exceptions import RedisClusterException, RedisError

from reelrank.errors import StoreError
from reelrank.store.redis_client import connect, disconnect

Command = tuple[str | bytes | int | float, ...]

# redis-py's pool raises at 100 connections instead of queueing.
_CONNECTIONS = 32
_DEADLINE_STEPS = 5


class Link:
    def __init__(self, url: str, read_timeout: float) -> None:
        self._client = connect(url)
        self._read_timeout = read_timeout
        self._slots = asyncio.Semaphore(_CONNECTIONS)
        self._waiting: list[tuple[Sequence[Command], asyncio.Future[list[Any]]]] = []
        self._tasks: set[asyncio.Task[Any]] = set()
        self._reading = False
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
        try:
            replies = await self._pipeline(commands)
        except StoreError as error:
            self._failure = str(error)
            raise
        self._failure = None
        return replies

    def read(self, commands: Sequence[Command]) -> asyncio.Future[list[Any]]:
        """Share a round trip with the other requests that are waiting, within the read timeout."""
        self._check()
        reply: asyncio.Future[list[Any]] = asyncio.get_running_loop().create_future()
        self._waiting.append((commands, reply))
        if not self._reading:
            self._reading = True
            self._keep(asyncio.create_task(self._serve_reads()))
        return reply

    def _keep(self, task: asyncio.Task[Any]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            # Its callers were told at the deadline; asyncio would log the error as unseen.
            task.exception()

    async def _in_time(self, commands: Sequence[Command]) -> list[Any]:
        # At the deadline the task is left to end by itself: cancelling it would drop a good connection.
        task = asyncio.create_task(self._pipeline(commands))
        self._keep(task)
        # In steps, so that a pause of this process uses up one step and is not blamed on Redis.
        for _ in range(_DEADLINE_STEPS):
            await asyncio.wait([task], timeout=self._read_timeout / _DEADLINE_STEPS)
            if task.done():
                return task.result()
        raise StoreError(f"Redis did not answer within {self._read_timeout * 1000:.0f} ms")

    async def _serve_reads(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            try:
                self._check()
                replies = await self._in_time([command for commands, _ in batch for command in commands])
            # Whatever went wrong, no request may be left waiting.
            except Exception as error:
                self._failure = str(error) or repr(error)
                for _, reply in batch:
                    if not reply.done():
                        reply.set_exception(StoreError(self._failure))
                continue
            start = 0
            for commands, reply in batch:
                if not reply.done():
                    reply.set_result(replies[start : start + len(commands)])
                start += len(commands)
        self._reading = False

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await disconnect(self._client)
