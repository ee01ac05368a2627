"""What every request passes through: its id, access, limits, error replies, metrics and the log."""

import asyncio
import logging
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from urllib.parse import quote

from fastapi import FastAPI, Request
from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from reelrank import logs
from reelrank.api import metrics
from reelrank.api.access import Access
from reelrank.api.browser import MAX_BODY_BYTES
from reelrank.api.replies import Problem, json_reply
from reelrank.api.routing import BODY, BROWSER, REQUEST_ID, BodyRoute, problem_reply
from reelrank.errors import OverloadError, ReelrankError
from reelrank.settings import Settings

log = logging.getLogger(__name__)

# These answer under any load, or an orchestrator would kill a busy worker.
_PROBES = ("/healthz", "/readyz", "/metrics")
_TRACE_ID = re.compile(rb"[\w.-]{1,64}")
# Refusing costs nearly as much as answering. A connection sends nothing more until it has its reply, so
# this wait also slows down the clients that ignore Retry-After.
_QUEUE_SECONDS = 1
# The key of the gateway in the app's state, where the protocol finds it.
GATEWAY = "gateway"


class _LogLine(Struct, gc=False):
    time: float
    level: str
    message: str
    request_id: str
    caller_id: str | None
    method: str
    route: str
    status: int
    ms: float


def _new_id() -> str:
    return random.getrandbits(80).to_bytes(10).hex()


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"the body is larger than {limit} bytes")


async def _body(headers: Mapping[bytes, bytes], receive: Receive, limit: int) -> bytes:
    body, declared = bytearray(), int(headers.get(b"content-length", 0))
    while max(len(body), declared) <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        if len(body) <= limit and not message.get("more_body"):
            return bytes(body)
    raise _too_large(limit)


async def _wait_for(places: asyncio.Semaphore) -> None:
    try:
        async with asyncio.timeout(_QUEUE_SECONDS):
            await places.acquire()
    except TimeoutError:
        raise OverloadError("this worker is overloaded") from None


class _Exchange:
    """One request's id, its place among those being worked on, and its reply."""

    def __init__(self, send: Send) -> None:
        self.request_id, self.status = _new_id(), 0
        self._send = send
        self._place: asyncio.Semaphore | None = None

    async def enter(self, places: asyncio.Semaphore) -> None:
        await (_wait_for(places) if places.locked() else places.acquire())
        self._place = places

    def leave(self) -> None:
        if self._place:
            self._place.release()
            self._place = None

    def send(self, message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            # A slow reader must not keep its place.
            self.leave()
            self.status = message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", self.request_id.encode())]
        return self._send(message)


class Gateway:
    """Plain ASGI around the app. The `direct` routes skip FastAPI's router and middleware.

    By way of `answer`, the usual request to one of them skips ASGI too.
    """

    def __init__(self, app: FastAPI, direct: Sequence[BodyRoute], access: Access, settings: Settings) -> None:
        self._app, self._access = app, access
        self._direct = {route.path: (route, route.get_route_handler()) for route in direct}
        self.direct_paths = {path.encode(): path for path in self._direct}
        self._max_body = settings.max_body_bytes
        # `logging` would cost a tenth of a request.
        self._access_log = logs.output() if settings.access_log else None
        self._places = asyncio.Semaphore(settings.max_in_flight)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, headers = time.perf_counter(), dict(scope["headers"])
        exchange = _Exchange(send)
        scope[REQUEST_ID] = exchange.request_id
        if "%" in (path := scope["raw_path"].decode("latin-1")) or not path.isascii():
            scope["path"] = quote(scope["raw_path"], safe="/%")
        try:
            await self._serve(scope, headers, receive, exchange)
        except ClientDisconnect:
            return
        except Exception as error:
            response = await self._failure(error, exchange.request_id, started)
            if not exchange.status:
                await response(scope, receive, exchange.send)
        self._report(scope, headers, exchange.status, started)

    async def answer(
        self,
        path: str,
        headers: Mapping[bytes, bytes],
        body: bytes,
        state: Mapping[str, object],
        send: Callable[[Response, str], None],
    ) -> None:
        """A POST to a direct route that has arrived whole. `send` takes the reply and the request's id."""
        started, request_id, places = time.perf_counter(), _new_id(), self._places
        route, handler = self._direct[path]
        scope: Scope = {"type": "http", "method": "POST", "route": route, "state": state}
        scope[REQUEST_ID], scope[BODY] = request_id, body
        try:
            if len(body) > (limit := self._admit(scope, path, headers)):
                raise _too_large(limit)
            await (_wait_for(places) if places.locked() else places.acquire())
            try:
                response = await handler(Request(scope))
            finally:
                places.release()
        except Exception as error:
            response = await self._failure(error, request_id, started)
        send(response, request_id)
        self._report(scope, headers, response.status_code, started)

    def _admit(self, scope: Scope, path: str, headers: Mapping[bytes, bytes]) -> int:
        """Raise unless the caller may go on, and return how large their body may be."""
        browser = scope[BROWSER] = self._access.check(scope["method"], path, headers)
        return min(MAX_BODY_BYTES, self._max_body) if browser else self._max_body

    async def _failure(self, error: Exception, request_id: str, started: float) -> Response:
        if isinstance(error, OverloadError):
            await asyncio.sleep(started + _QUEUE_SECONDS - time.perf_counter())
        if isinstance(error, ReelrankError | HTTPException):
            return problem_reply(error)
        log.error("request failed", exc_info=error, extra={"request_id": request_id})
        return json_reply(Problem(f"internal error; the log has it under request id {request_id}"), 500)

    async def _serve(
        self, scope: Scope, headers: Mapping[bytes, bytes], receive: Receive, exchange: _Exchange
    ) -> None:
        method, path = scope["method"], scope["path"]
        route, handler = self._direct.get(path, (None, None)) if method == "POST" else (None, None)
        scope["route"] = route
        if not handler:
            # It may be about to read the counts.
            metrics.count_noted()
        # Before taking a place, so that slow senders cannot use them all up.
        scope[BODY] = await _body(headers, receive, self._admit(scope, path, headers))
        if path not in _PROBES:
            await exchange.enter(self._places)
        try:
            respond = await handler(Request(scope)) if handler else self._app
            await respond(scope, receive, exchange.send)
        finally:
            exchange.leave()

    def _report(self, scope: Scope, headers: Mapping[bytes, bytes], status: int, started: float) -> None:
        seconds = time.perf_counter() - started
        # The route's pattern and not the path, which can hold a user's id.
        route = getattr(scope.get("route"), "path_format", "other")
        metrics.count_request(route, status, seconds)
        if self._access_log and route not in _PROBES:
            trace = headers.get(b"x-request-id")
            caller = trace.decode() if trace and _TRACE_ID.fullmatch(trace) else None
            own, method, ms = scope[REQUEST_ID], scope["method"], int(seconds * 100_000) / 100
            self._access_log.add(
                _LogLine(logs.now(), "info", "request", own, caller, method, route, status, ms)
            )
