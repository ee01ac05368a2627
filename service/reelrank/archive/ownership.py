"""Tie a store to the registry that its log is archived in, so that a slip of a flag cannot mix two."""

import asyncio
import logging
import secrets
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from reelrank.errors import ConfigError, RegistryError
from reelrank.registry import Registry
from reelrank.store.base import Owner, Store
from reelrank.store.records import STORE_FORMAT
from reelrank.versioned import decoded

log = logging.getLogger(__name__)

_FILE, _FORMAT = "deployment.json", 1
_REMEDY = (
    "Check --home, --models and --redis-url. For two deployments to share a Redis, end each one's URL with "
    "?key_prefix=NAME. To take this store over, with what it holds, give `reelrank serve` or "
    "`reelrank archive` the flag --take-over once"
)


class Identity(Struct):
    format_version: int
    id: str
    # The address of the Redis that its servers last used, or None for the embedded store.
    redis: str | None = None


def _read(registry: Registry) -> Identity | None:
    registry.check_present()
    text = registry.read(_FILE)
    remedy = "Restore it, or delete it and use --take-over"
    return None if text is None else decoded(_FILE, text, Identity, _FORMAT, remedy)


def _record(registry: Registry, redis: str | None, moves: bool) -> Identity | None:
    """Replicas that start together agree on one id. None if there is none and none can be written."""
    identity = _read(registry)
    try:
        if identity is None:
            registry.create(_FILE, msgspec.json.encode(Identity(_FORMAT, secrets.token_hex(8), redis)))
        elif identity.redis != redis and (moves or identity.redis is None):
            if identity.redis:
                log.warning("this deployment was on %s. What is not archived stays there", identity.redis)
            registry.write(_FILE, msgspec.json.encode(replace(identity, redis=redis)))
    except RegistryError as error:
        # A server can do without writing to its registry.
        log.warning("the store is not tied to this deployment: %s", error)
    return _read(registry)


def _check(
    store: Store, registry: Registry, owner: Owner | None, served: Sequence[str], serving: bool
) -> None:
    identity = _read(registry)
    ours = f"{registry.place} ({identity.id})" if identity else registry.place
    if owner and owner.id != (identity and identity.id):
        raise ConfigError(
            f"the store {store.address} belongs to the deployment at {owner.registry} ({owner.id}), "
            f"not to the one at {ours}. {_REMEDY}"
        )
    # A store of format 1 has no owner, only the names of the versions that it served.
    if not owner and served and not {*registry.versions(), *registry.state().previous}.intersection(served):
        raise ConfigError(
            f"the store {store.address} last served version {served[-1]}, which the registry at {ours} "
            f"does not know. {_REMEDY}"
        )
    if serving or not identity or not identity.redis:
        return
    if store.name != "redis" or not (owner or served or store.address == identity.redis):
        raise ConfigError(
            f"this deployment's events are in Redis, at {identity.redis}, and not in {store.address}. "
            "Give the --redis-url that its servers have. If it has moved, start a server there first"
        )


async def claim_store(
    store: Store, registry: Registry, *, serving: bool = False, take_over: bool = False
) -> Owner | None:
    """Raise unless the store is this deployment's, or nobody's. Only a server may move to another."""
    owner, served = (await store.status([])).owner, await store.served_versions()
    if owner and owner.format_version > STORE_FORMAT:
        raise ConfigError(f"the store {store.address} has format {owner.format_version}. Upgrade reelrank.")
    if not take_over:
        await asyncio.to_thread(_check, store, registry, owner, served, serving)
    redis = store.address if store.name == "redis" else None
    identity = await asyncio.to_thread(_record, registry, redis, serving or take_over)
    if identity is None:
        return None
    ours = Owner(identity.id, registry.place)
    if owner and owner.id == ours.id and owner.format_version < STORE_FORMAT:
        # From here on, an earlier release refuses the store.
        await store.claim(ours, force=True)
    elif not owner or owner.id != ours.id:
        # Another deployment may have claimed it a moment ago.
        await asyncio.to_thread(_check, store, registry, await store.claim(ours, take_over), (), True)
    return ours
