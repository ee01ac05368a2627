"""Turn a URL into a client for a single Redis, a Sentinel group or a Cluster."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from redis.asyncio import Redis, RedisCluster, Sentinel, SentinelConnectionPool
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from reelrank.errors import ConfigError

SOCKET_SECONDS = 2.0
_FORMS = (
    "--redis-url must be redis://[:password@]host:port[/db], redis+cluster://[:password@]host:port[,host:port]"
    " or redis+sentinel://[:password@]host:port[,host:port]/master[/db]; rediss in place of redis means TLS."
    " Percent-encode the password. Options after ? are redis-py's, such as ssl_ca_certs."
)


def _address(host: str) -> tuple[str, int]:
    parts = urlsplit(f"//{host}")
    if not parts.hostname or not parts.port:
        raise ValueError
    return parts.hostname, parts.port


def connect(url: str) -> Redis | RedisCluster:
    try:
        return _connect(url)
    except (ValueError, TypeError, RedisError):
        # The cause would quote part of the URL, which may hold a password.
        raise ConfigError(_FORMS) from None


def _connect(url: str) -> Redis | RedisCluster:
    common: dict[str, Any] = {
        # A write that timed out may have landed, so only the caller can decide to repeat it.
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": SOCKET_SECONDS,
        "socket_connect_timeout": SOCKET_SECONDS,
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
        return RedisCluster(startup_nodes=[ClusterNode(*address) for address in addresses], **options)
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


async def follow_master(client: Redis | RedisCluster) -> None:
    """Leave a master that Sentinel has replaced. For some seconds it still takes writes, and loses them."""
    if isinstance(client, Redis) and isinstance(client.connection_pool, SentinelConnectionPool):
        # While no sentinel answers, the known master will do.
        with suppress(RedisError, OSError):
            await client.connection_pool.get_master_address()  # type: ignore[no-untyped-call]


async def disconnect(client: Redis | RedisCluster) -> None:
    await client.aclose()
    if isinstance(client, Redis) and (group := getattr(client.connection_pool, "sentinel_manager", None)):
        for sentinel in group.sentinels:
            await sentinel.aclose()
