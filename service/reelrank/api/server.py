"""Run the workers."""

import asyncio
import os
import tempfile

import uvicorn

from reelrank import logs
from reelrank.api.access import Access
from reelrank.settings import Settings


async def _rehearse(settings: Settings) -> None:
    from reelrank.serving.worker import running

    async with running(settings):
        pass


def _run(settings: Settings) -> None:
    uvicorn.run(
        "reelrank.api.app:create_app",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        http="reelrank.api.shortcut:ShortcutProtocol",
        ws="none",
        log_config=logs.CONFIG,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Longer than a load balancer's usual 60 s, so that it never reuses a connection being closed.
        timeout_keep_alive=75,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=20,
        timeout_worker_healthcheck=30,
    )


def serve(settings: Settings) -> None:
    """Workers read their settings from the environment, which `settings` must mirror."""
    Access(settings)
    # Each worker has one core; numpy and faiss would start a thread for every core.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    if settings.workers == 1:
        _run(settings)
        return
    # A worker that fails to start is started again for ever, so mistakes must be found here.
    asyncio.run(_rehearse(settings))
    with tempfile.TemporaryDirectory(prefix="reelrank-metrics-") as counters:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = counters
        _run(settings)
