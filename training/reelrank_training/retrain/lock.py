"""Hold the store and the retraining lease from ordinary, blocking code.

The event loop, which renews the lease, runs in a thread of its own. That leaves the main thread to the
fit, where a signal can interrupt it.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from anyio.from_thread import BlockingPortal, start_blocking_portal

from reelrank.archive.log import archive_log
from reelrank.errors import UnavailableError
from reelrank.registry import Registry
from reelrank.store.base import Lease, Store
from reelrank.store.opening import open_store
from reelrank_training.retrain.settings import Settings

LEASE = "retrain"
_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Lock:
    portal: BlockingPortal
    store: Store
    lease: Lease

    def archive(self, registry: Registry) -> int:
        return self.portal.call(archive_log, self.store, registry)

    def check(self) -> None:
        if not self.lease.held:
            raise UnavailableError(
                "this run lost its lock, so it stops: the store was out of reach, or the process was paused"
            )


@contextmanager
def locked(settings: Settings) -> Iterator[Lock | None]:
    """Yield None if a live run holds the lock. A dead run's lock is waited out."""
    opening = open_store(settings.home, settings.redis_url)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(opening) as store:
        deadline = time.monotonic() + settings.lock_seconds
        while True:
            last_try = time.monotonic() > deadline
            lease = Lease(store, LEASE, settings.lock_seconds)
            with portal.wrap_async_context_manager(lease.tried()) as ours:
                if ours or last_try:
                    yield Lock(portal, store, lease) if ours else None
                    return
            time.sleep(_POLL_SECONDS)
