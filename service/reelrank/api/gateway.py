"""What every request passes through: its id, access, limits, error replies, metrics and the log."""

import asyncio
import logging
import random
import re
import time
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from fastapi import FastAPI, Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from reelrank import logs
from reelrank.api import metrics
from reelrank.api.access import Access
from reelrank.api.replies import Problem, json_reply
from reelrank.api.routing import BODY, REQUEST_ID, BodyRoute, problem_reply
from reelrank.errors import OverloadError, ReelrankError
from reelrank.settings import Settings

log = logging.getLogger(__name__)

# These answer under any load, or an orchestrator would kill a busy worker.
_PROBES = ("/healthz", "/readyz", "/metrics")
_TRACE_ID = re.compile(rb"[\w.-]{1,64}")


class Gateway:
    """Plain ASGI around the app. The `direct` routes skip FastAPI's router and middleware."""

    def __init__(self, app: FastAPI, direct: Sequence[BodyRoute], settings: Settings) -> None:
        self._app = app
        self._direct = {route.path: (route, route.get_route_handler()) for route in direct}
        self._access = Access(settings)
        self._max_body = settings.max_body_bytes
        self._access_log = logs.AccessLog() if settings.access_log else None
        self._room = settings.max_in_flight

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 0
        headers = dict(scope["headers"])
        request_id = scope[REQUEST_ID] = f"{random.getrandbits(80):020x}"
        if "%" in (path := scope["raw_path"].decode("latin-1")) or not path.isascii():
            scope["path"] = quote(scope["raw_path"], safe="/%")

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self._serve(scope, headers, receive, reply)
        except ClientDisconnect:
            return
        except Exception as error:
            response = self._failure(error, request_id)
            if not status:
                await response(scope, receive, reply)
        self._report(scope, headers, status, time.perf_counter() - started)

    def _failure(self, error: Exception, request_id: str) -> Response:
        if isinstance(error, ReelrankError | HTTPException):
            return problem_reply(error)
        log.error("request failed", exc_info=error, extra={"request_id": request_id})
        return json_reply(Problem(f"internal error; the log has it under request id {request_id}"), 500)

    async def _serve(
        self, scope: Scope, headers: Mapping[bytes, bytes], receive: Receive, send: Send
    ) -> None:
        method, path = scope["method"], scope["path"]
        route, handler = self._direct.get(path, (None, None)) if method == "POST" else (None, None)
        scope["route"] = route
        self._access.check(method, path, headers)
        # Before taking a place, so that slow senders cannot use them all up.
        scope[BODY] = await self._body(headers, receive)
        if self._room <= 0 and path not in _PROBES:
            raise OverloadError("this worker is overloaded")
        self._room -= 1
        try:
            # Lets every request that has arrived be counted before any is worked on.
            await asyncio.sleep(0)
            if handler:
                await (await handler(Request(scope)))(scope, receive, send)
            else:
                await self._app(scope, receive, send)
        finally:
            self._room += 1

    async def _body(self, headers: Mapping[bytes, bytes], receive: Receive) -> bytes:
        chunks, size, declared = [], 0, int(headers.get(b"content-length", 0))
        while max(size, declared) <= self._max_body:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
            if size <= self._max_body and not message.get("more_body"):
                return b"".join(chunks)
        raise HTTPException(413, f"the body is larger than {self._max_body} bytes")

    def _report(self, scope: Scope, headers: Mapping[bytes, bytes], status: int, seconds: float) -> None:
        # The route's pattern and not the path, which can hold a user's id.
        route = getattr(scope.get("route"), "path_format", "other")
        metrics.count_request(route, status, seconds)
        if self._access_log and route not in _PROBES:
            trace = headers.get(b"x-request-id")
            self._access_log.add(
                request_id=scope[REQUEST_ID],
                caller_id=trace.decode() if trace and _TRACE_ID.fullmatch(trace) else None,
                method=scope["method"],
                route=route,
                status=status,
                ms=round(seconds * 1000, 2),
            )
