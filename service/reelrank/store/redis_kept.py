"""One of the pool's connections, kept out for requests' reads.

redis-py connects, logs in and finds the master. Its pipelines and streams cost several times as much as the
read itself, which a lone request pays in full, so the command and its reply go straight over the socket.
"""

import asyncio
from contextlib import suppress
from typing import cast

import hiredis
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError

# A deadline passes in steps, so that a pause of this process uses up one step and is not blamed on Redis.
DEADLINE_STEPS = 5


class _Exchange(asyncio.Protocol):
    """Stands in for redis-py's protocol until one reply has come."""

    def __init__(self, transport: asyncio.Transport, parser: hiredis.Reader, step: float) -> None:
        self._loop, self._parser, self._step = asyncio.get_running_loop(), parser, step
        self._transport, self._owner = transport, transport.get_protocol()
        # None if the connection broke.
        self.reply: asyncio.Future[object] = self._loop.create_future()
        self._timer = self._loop.call_later(step, self._wait, DEADLINE_STEPS - 1)
        transport.set_protocol(self)

    def _wait(self, steps: int) -> None:
        if steps:
            self._timer = self._loop.call_later(self._step, self._wait, steps - 1)
        elif not self.reply.done():
            self.reply.set_exception(TimeoutError())

    def data_received(self, data: bytes) -> None:
        self._parser.feed(data)
        if (reply := self._parser.gets()) is not False and not self.reply.done():
            self.reply.set_result(reply)

    def connection_lost(self, error: Exception | None) -> None:
        self._owner.connection_lost(error)
        if not self.reply.done():
            self.reply.set_result(None)

    def end(self) -> None:
        self._timer.cancel()
        if not self._transport.is_closing():
            self._transport.set_protocol(self._owner)


class KeptConnection:
    def __init__(self, pool: ConnectionPool) -> None:
        self._pool = pool
        self._idle: tuple[AbstractConnection, hiredis.Reader] | None = None

    async def renew(self) -> None:
        """Only by way of the pool does a connection learn of a failover."""
        with suppress(RedisError, OSError):
            fresh = await self._pool.get_connection()  # type: ignore[no-untyped-call]
            old, self._idle = self._idle, (fresh, hiredis.Reader())
            if old:
                await self._pool.release(old[0])

    async def read(self, command: tuple[str | bytes | int | float, ...], step: float) -> list[object] | None:
        """The command's reply, which must be an array, or None if the pool had better be asked."""
        kept, self._idle = self._idle, None
        if kept is None:
            return None
        connection, parser = kept
        reply = None
        try:
            if (stream := connection._writer) and not stream.is_closing():
                exchange = _Exchange(cast(asyncio.Transport, stream.transport), parser, step)
                try:
                    stream.write(hiredis.pack_command(command))  # type: ignore[arg-type]
                    reply = await exchange.reply
                finally:
                    exchange.end()
            return reply if isinstance(reply, list) else None
        finally:
            if not isinstance(reply, list):
                # A late reply would pass for the next command's.
                await connection.disconnect(nowait=True)
            if self._idle is None and connection.is_connected:
                self._idle = kept
            else:
                await self._pool.release(connection)
