"""Build one worker's application."""

import asyncio
import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache, partial
from importlib.metadata import version
from typing import get_args

from fastapi import FastAPI, Request, Response
from starlette.types import ASGIApp

from reelrank import logs
from reelrank.api import metrics
from reelrank.api.access import Access
from reelrank.api.gateway import GATEWAY, Gateway
from reelrank.api.routes import console, events, items, lists, operations, results, scenarios, scoring, users
from reelrank.api.routing import BodyRoute, Refusal, openapi_schema, problem_reply
from reelrank.errors import ReelrankError
from reelrank.serving.worker import running
from reelrank.settings import Settings, read

log = logging.getLogger(__name__)


async def _refuse(_: Request, error: Refusal) -> Response:
    return problem_reply(error)


def _stop_with_parent() -> None:
    """Workers whose supervisor was killed would hold the port for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def create_app() -> ASGIApp:
    settings = read(Settings)
    logging.captureWarnings(True)
    logs.output().count_dropped = metrics.count_dropped_lines
    threading.Thread(target=_stop_with_parent, name="orphan", daemon=True).start()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        async with AsyncExitStack() as stack:
            try:
                worker = await stack.enter_async_context(running(settings))
            except ReelrankError as error:
                # Raising would make uvicorn stop the healthy workers too. This one is started again.
                log.error("cannot start: %s", error)
                await asyncio.sleep(1 if settings.workers > 1 else 0)
                os._exit(1)
            # While a large request runs in its thread, the event loop waits this long for each turn.
            sys.setswitchinterval(0.0005)
            # Keeps the collector from walking every imported module again and again.
            gc.freeze()
            # One batch of requests holds more objects than the default threshold, and frees them all.
            gc.set_threshold(10_000)
            yield {"worker": worker, GATEWAY: gateway}

    app = FastAPI(
        title="reelrank",
        summary="Click probabilities and rankings from a DeepFM model.",
        version=version("reelrank"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys(get_args(Refusal), _refuse),
    )
    for module in (lists, scoring, events, users, items, scenarios, results, operations, console):
        app.include_router(module.router)
    console.mount_assets(app)
    # FastAPI would replace a schema that was only assigned to `openapi_schema`.
    app.openapi = cache(partial(openapi_schema, app))  # type: ignore[method-assign]
    direct = [
        route
        for route in (*lists.router.routes, *scoring.router.routes, *events.router.routes)
        if isinstance(route, BodyRoute) and route.methods == {"POST"} and not route.param_convertors
    ]
    access = Access(settings)
    app.state.access, app.state.settings = access, settings
    gateway = Gateway(app, direct, access, settings)
    return access.with_cors(gateway)
