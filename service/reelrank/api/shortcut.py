"""Answer the usual request without ASGI, whose scope, messages and checks cost as much as a prediction.

That is a POST to one of the gateway's direct routes, which came in one piece on an idle connection and not
from a web page. Any other goes uvicorn's way, and gets the same reply.
"""

import asyncio
import time
from typing import cast

from starlette.responses import Response
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, RequestResponseCycle

from reelrank.api.gateway import GATEWAY, Gateway
from reelrank.api.protocol import Protocol

# These ask for more than a reply: CORS headers, leave to send the body, or another protocol.
_UNUSUAL_HEADERS = frozenset([b"origin", b"expect", b"upgrade"])


class _Cycle:
    """What uvicorn reads and sets of the request in hand, when more arrive or the server stops."""

    response_started = response_complete = disconnected = False
    # It is set when the connection is lost. Nobody waits for it.
    message_event = asyncio.Event()

    def __init__(self, keep_alive: bool) -> None:
        self.keep_alive = keep_alive


class ShortcutProtocol(Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._gateway: Gateway = self.app_state[GATEWAY]
        # The route and the body so far of a request that is being kept from uvicorn.
        self._path: str | None = None
        self._body: list[bytes] = []

    def on_headers_complete(self) -> None:
        self._named = dict(self.headers)
        if (
            (self.cycle is None or self.cycle.response_complete)
            and not self.flow.write_paused
            and self.parser.get_method() == b"POST"
            and _UNUSUAL_HEADERS.isdisjoint(self._named)
        ):
            self._path, self._body = self._gateway.direct_paths.get(self.url), []
        if self._path:
            self._head, self._finished = None, False
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._path:
            self._body.append(body)
        else:
            super().on_body(body)

    def _wait_for_more(self, size: int) -> None:
        # A body that the parser refused has closed the connection.
        if self._path and not self._output.is_closing():
            self._path = None
            super().on_headers_complete()
            super().on_body(b"".join(self._body))
            self._body = []
        super()._wait_for_more(size)

    def on_message_complete(self) -> None:
        if not self._path:
            super().on_message_complete()
            return
        self._head, self._finished = 0, True
        self._stop_waiting()
        parser = self.parser
        stays = parser.should_keep_alive() and parser.get_http_version() != "1.0"
        cycle = _Cycle(stays and time.monotonic() < self.deadline)
        self.cycle = cast(RequestResponseCycle, cycle)
        self._task = self.loop.create_task(self._answer(self._path, self._named, b"".join(self._body)))
        self.tasks.add(self._task)
        self._path, self._body, self._cycle = None, [], cycle

    async def _answer(self, path: str, headers: dict[bytes, bytes], body: bytes) -> None:
        task, cycle = self._task, self._cycle
        try:
            await self._gateway.answer(path, headers, body, self.app_state, self._send)
        finally:
            self.tasks.discard(task)
            if not cycle.response_complete:
                self.transport.close()

    def _send(self, response: Response, request_id: str) -> None:
        cycle = self._cycle
        cycle.response_started = cycle.response_complete = True
        parts: list[bytes | memoryview] = [STATUS_LINE[response.status_code]]
        for name, value in self.server_state.default_headers + response.raw_headers:
            parts += name, b": ", value, b"\r\n"
        ending = b"\r\n\r\n" if cycle.keep_alive else b"\r\nconnection: close\r\n\r\n"
        parts += b"x-request-id: ", request_id.encode(), ending, response.body
        self._output.send(b"".join(parts))
        if not cycle.keep_alive:
            self.transport.close()
        self.on_response_complete()
