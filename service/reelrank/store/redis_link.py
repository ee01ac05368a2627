"""The connection to a single Redis, a Sentinel group or a Cluster: pipelined, and within a deadline."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit, urlunsplit

from redis.asyncio import ConnectionPool, Redis, RedisCluster, Sentinel, SentinelConnectionPool
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import (
    ClusterCrossSlotError,
    MovedError,
    ReadOnlyError,
    RedisClusterException,
    RedisError,
)

from reelrank.errors import ConfigError, StoreError
from reelrank.store.redis_kept import DEADLINE_STEPS, KeptConnection

Argument = str | bytes | int | float
Command = tuple[Argument, ...]

# redis-py's pool raises at 100 connections instead of queueing.
_CONNECTIONS = 32
_SOCKET_SECONDS = 2.0
_SCAN_PAGE = 2000
_FORMS = (
    "--redis-url must be redis://[:password@]host:port[/db], redis+cluster://[:password@]host:port[,host:port]"
    " or redis+sentinel://[:password@]host:port[,host:port]/master[/db]; rediss in place of redis means TLS."
    " Percent-encode the password. Options after ? are key_prefix, of letters, digits and . _ - :,"
    " and redis-py's, such as ssl_ca_certs."
)


def _address(host: str) -> tuple[str, int]:
    parts = urlsplit(f"//{host}")
    if not parts.hostname or not parts.port:
        raise ValueError
    return parts.hostname, parts.port


def _connect(url: str) -> Redis | RedisCluster:
    common: dict[str, Any] = {
        # A write that timed out may have landed, so only the caller can decide to repeat it.
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": _SOCKET_SECONDS,
        "socket_connect_timeout": _SOCKET_SECONDS,
        "protocol": 2,
    }
    parts = urlsplit(url)
    scheme, _, mode = parts.scheme.partition("+")
    if not mode:
        single = Redis.from_url(url, **common)
        # An unknown option would otherwise fail only at the first command.
        single.connection_pool.make_connection()  # type: ignore[no-untyped-call]
        return single

    credentials, at, hosts = parts.netloc.rpartition("@")
    addresses = [_address(host) for host in hosts.split(",")]
    options: dict[str, Any] = dict(
        parse_url(urlunsplit((scheme, f"{credentials}{at}host", "", parts.query, "")))
    )
    del options["host"]
    options |= common | {"ssl": options.pop("connection_class", None) is not None}
    if mode == "cluster":
        # The configured names stay the way in when every node's address has changed.
        nodes = [ClusterNode(*address) for address in addresses]
        return RedisCluster(startup_nodes=nodes, dynamic_startup_nodes=False, **options)
    master, _, database = parts.path.strip("/").partition("/")
    if mode != "sentinel" or not master:
        raise ValueError
    watcher = {key: value for key, value in options.items() if key not in ("username", "password")}
    watcher |= {"password": options.pop("sentinel_password", None), "socket_timeout": 0.5}
    watcher.pop("sentinel_password", None)
    client: Redis = Sentinel(addresses, sentinel_kwargs=watcher).master_for(
        master, db=int(database or 0), **options
    )
    return client


def _without_prefix(url: str) -> tuple[str, str]:
    """The URL as redis-py takes it, and what its `key_prefix` puts before every key."""
    base, _, query = url.partition("?")
    options = dict(parse_qsl(query, keep_blank_values=True))
    prefix = options.pop("key_prefix", None)
    if prefix is not None and not re.fullmatch(r"[\w.:-]{1,64}", prefix, re.ASCII):
        raise ValueError
    return f"{base}?{urlencode(options)}", f"{prefix}:" if prefix else ""


def _failure(error: Exception) -> StoreError:
    hint = " For a Cluster, use redis+cluster://." if isinstance(error, MovedError) else ""
    return StoreError(f"Redis failed: {type(error).__name__}: {error}{hint}")


class Link:
    def __init__(self, url: str, read_timeout: float) -> None:
        try:
            url, prefix = _without_prefix(url)
            self._client = _connect(url)
        except (ValueError, TypeError, RedisError):
            # The cause would quote part of the URL, which may hold a password.
            raise ConfigError(_FORMS) from None
        # The number is that of the first layout, to which later ones have only added keys.
        self._prefix = f"{prefix}reelrank:1:"
        parts = urlsplit(url)
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self.address += f"?key_prefix={prefix[:-1]}" if prefix else ""
        pool = getattr(self._client, "connection_pool", None)
        self._sentinel_pool = pool if isinstance(pool, SentinelConnectionPool) else None
        # Whether a script must keep to the keys of one slot. See `detect_shards`.
        self.sharded = isinstance(self._client, RedisCluster)
        self._kept = KeptConnection(pool) if isinstance(pool, ConnectionPool) else None
        self._read_timeout = read_timeout
        self._slots = asyncio.Semaphore(_CONNECTIONS)
        self._tasks: set[asyncio.Task[object]] = set()
        # Why Redis counts as down. Requests then fail at once, until a `probe` succeeds.
        self._failure: str | None = None
        self._met_replica = False

    def key(self, name: str, shard: str | None = None) -> str:
        """The keys of one shard share a Cluster slot."""
        return f"{self._prefix}{name}" if shard is None else f"{self._prefix}{{{shard}}}:{name}"

    def _check(self) -> None:
        if self._failure:
            raise StoreError(self._failure)

    async def _pipeline(self, commands: Sequence[Command]) -> list[Any]:
        async with self._slots:
            try:
                pipeline = self._client.pipeline(transaction=False)
                for command in commands:
                    pipeline.execute_command(*command)
                # Raising is left to us, since redis-py's message would quote the command's data.
                replies: list[Any] = await pipeline.execute(raise_on_error=False)
                for reply in replies:
                    if isinstance(reply, Exception):
                        raise reply
            except (RedisError, RedisClusterException, OSError) as error:
                if isinstance(error, ReadOnlyError):
                    self._met_replica = True
                    await self._reconnect()
                raise _failure(error) from error
        return replies

    async def _reconnect(self) -> None:
        """Behind one address, a failover leaves open connections on what is now a replica."""
        if isinstance(self._client, Redis):
            with suppress(RedisError, OSError):
                await self._client.connection_pool.update_active_connections_for_reconnect()  # type: ignore[no-untyped-call]
                await self._client.connection_pool.disconnect(inuse_connections=False)

    async def detect_shards(self) -> None:
        """A managed Redis may be sharded behind one address, and say so only when a script spans slots."""
        if self.sharded:
            return
        try:
            await self.probe([("EVAL", "return 1", 2, self.key("users", "0"), self.key("users", "1"))])
        except StoreError as error:
            # redis-py knows the error only in the form that Redis itself gives it.
            if not isinstance(error.__cause__, ClusterCrossSlotError) and "CROSSSLOT" not in str(error):
                raise
            self.sharded, self._failure = True, None

    async def scan(self, pattern: str) -> AsyncIterator[list[str]]:
        """The keys that match, in pages."""
        page: list[str] = []
        try:
            async for key in self._client.scan_iter(pattern, _SCAN_PAGE):
                page.append(key.decode())
                if len(page) == _SCAN_PAGE:
                    yield page
                    page = []
        except (RedisError, RedisClusterException, OSError) as error:
            raise _failure(error) from error
        yield page

    async def info(self, section: str) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        """Each node's answer to INFO, with the arguments that address it. A managed Redis may give none."""
        client, found = self._client, []
        for node in client.get_nodes() if isinstance(client, RedisCluster) else [None]:
            target = {"target_nodes": node} if node else {}
            with suppress(RedisError, RedisClusterException, OSError):
                found.append((await client.execute_command("INFO", section, **target), target))
        return found

    async def rewrite_append_only_files(self) -> None:
        """Where Redis keeps them and allows it."""
        for persistence, target in await self.info("persistence"):
            if persistence.get("aof_enabled"):
                with suppress(RedisError, RedisClusterException, OSError):
                    await self._client.execute_command("BGREWRITEAOF", **target)

    async def take_snapshots(self) -> None:
        """Where snapshots are all that Redis keeps on disk, as by default."""
        for persistence, target in [] if self._failure else await self.info("persistence"):
            if persistence.get("aof_enabled") or not persistence.get("rdb_changes_since_last_save"):
                continue
            with suppress(RedisError, RedisClusterException, OSError):
                if (await self._client.config_get("save", **target)).get("save"):
                    await self._client.execute_command("BGSAVE", **target)

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        self._check()
        return await self._pipeline(commands) if commands else []

    async def probe(self, commands: Sequence[Command]) -> list[Any]:
        """Send even while Redis counts as down, and let the result decide whether it does."""
        if self._met_replica:
            # Connections made since may have gone to the replica too, if the address was slow to follow.
            self._met_replica = False
            await self._reconnect()
        if self._sentinel_pool:
            # Leave a master that Sentinel has replaced: for some seconds it still takes writes, and
            # loses them. While no sentinel answers, the known master will do.
            with suppress(RedisError, OSError):
                await self._sentinel_pool.get_master_address()  # type: ignore[no-untyped-call]
        try:
            replies = await self._pipeline(commands)
        except StoreError as error:
            self._failure = str(error)
            raise
        self._failure = None
        if self._kept:
            await self._kept.renew()
        return replies

    async def read(self, commands: Sequence[Command]) -> list[Any]:
        """Send within the read timeout. Missing it makes Redis count as down."""
        self._check()
        step = self._read_timeout / DEADLINE_STEPS
        try:
            reply = await self._kept.read(commands[0], step) if self._kept and len(commands) == 1 else None
            return await self._read_pooled(commands, step) if reply is None else [reply]
        except TimeoutError:
            self._failure = f"Redis did not answer within {self._read_timeout * 1000:.0f} ms"
        except StoreError as error:
            self._failure = str(error)
        raise StoreError(self._failure)

    async def _read_pooled(self, commands: Sequence[Command], step: float) -> list[Any]:
        # At the deadline the task is left to end by itself: cancelling it would drop a good connection.
        task = asyncio.create_task(self._pipeline(commands))
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        for _ in range(DEADLINE_STEPS):
            await asyncio.wait([task], timeout=step)
            if task.done():
                return task.result()
        raise TimeoutError

    def _forget(self, task: asyncio.Task[object]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            # Its callers were told at the deadline; asyncio would log the error as unseen.
            task.exception()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._client.aclose()
        for sentinel in self._sentinel_pool.sentinel_manager.sentinels if self._sentinel_pool else ():
            await sentinel.aclose()
