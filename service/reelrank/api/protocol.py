"""uvicorn's HTTP protocol, with the limits on a connection that it lacks, and one packet for each reply.

An ASGI app sees a request only once its head is complete, so these limits cannot live in the gateway.
This leans on uvicorn's internals, which is why pyproject.toml caps its version.
"""

import asyncio
from functools import cache
from http import HTTPStatus
from typing import cast

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from reelrank.api import metrics
from reelrank.api.replies import Problem
from reelrank.settings import Settings, read

MAX_HEAD_BYTES = 64 * 2**10
MAX_BUFFERED_BYTES = 64 * 2**20
# Closing on unread data resets the connection, and the client might never see why.
_LINGER_SECONDS = 2


class _GatheringTransport:
    """uvicorn writes a reply's head and body apart, and each system call costs a twentieth of a ranking."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._call_soon = asyncio.get_running_loop().call_soon
        self._parts: list[bytes] = []
        self._ended = False

    def __getattr__(self, name: str) -> object:
        return getattr(self._transport, name)

    def is_closing(self) -> bool:
        return self._ended or self._transport.is_closing()

    def end(self, last: bytes) -> None:
        """Send this, and discard whatever else either side writes."""
        if not self.is_closing():
            self._transport.write(b"".join([*self._parts, last]))
            self._transport.write_eof()
            self._transport.set_protocol(asyncio.Protocol())
            self._transport.resume_reading()
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._transport.abort)
        self._ended = True

    def write(self, part: bytes) -> None:
        if not self._parts:
            self._call_soon(self.flush)
        self._parts.append(part)

    def send(self, whole: bytes) -> None:
        if not self.is_closing():
            self._transport.write(whole)

    def flush(self) -> None:
        if self._parts and not self.is_closing():
            self._transport.write(b"".join(self._parts))
        self._parts.clear()

    def close(self) -> None:
        self.flush()
        self._transport.close()


class _Uploads:
    """A worker's requests that came in several parts. Their bytes count until they are answered."""

    def __init__(self) -> None:
        settings = read(Settings)
        self.seconds = settings.client_timeout
        self.room = max(MAX_BUFFERED_BYTES, 2 * settings.max_body_bytes)
        # The longest silent comes first.
        self.unfinished: dict[Protocol, None] = {}


_uploads = cache(_Uploads)


class Protocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._output, self._uploads = _GatheringTransport(transport), _uploads()
        super().connection_made(cast(asyncio.Transport, self._output))
        # The bytes of the head so far, or None while a body arrives.
        self._head: int | None = 0
        self._finished, self._held = True, 0
        self._upload_timer: asyncio.TimerHandle | None = None
        self._download_timer: asyncio.TimerHandle | None = None
        # uvicorn would wait for a first request for ever, and sets a new timer for each later one.
        self._answered_at = self.loop.time()
        self._idle_timer = self.loop.call_later(self.timeout_keep_alive, self._close_if_idle)

    def _close_if_idle(self) -> None:
        left = self._answered_at + self.timeout_keep_alive - self.loop.time()
        if self._upload_timer or (self.cycle and not self.cycle.response_complete):
            left = self.timeout_keep_alive
        if left > 0:
            self._idle_timer = self.loop.call_later(left, self._close_if_idle)
        else:
            self.transport.close()

    def data_received(self, data: bytes) -> None:
        if self._head is not None:
            room = MAX_HEAD_BYTES - self._head
            if not room:
                self._refuse(431, f"the request line and headers are larger than {MAX_HEAD_BYTES} bytes")
                return
            if len(data) > room:
                for part in (data[:room], data[room:]):
                    if not self._output.is_closing():
                        self.data_received(part)
                return
            self._head += len(data)
        self._finished = False
        super().data_received(data)
        if not self._finished:
            self._wait_for_more(len(data))

    def on_headers_complete(self) -> None:
        self._head = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head, self._finished = 0, True
        self._stop_waiting()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._output.flush()
        self._release()
        self._answered_at = self.loop.time()
        if not self._output.is_closing():
            self.flow.resume_reading()
            if self.pipeline:
                self._start_asgi_task(*self.pipeline.pop())

    def _wait_for_more(self, size: int) -> None:
        uploads = self._uploads
        if not self._upload_timer:
            late = f"the request did not arrive within {uploads.seconds:g} seconds"
            self._upload_timer = self.loop.call_later(uploads.seconds, self._refuse, 408, late)
        uploads.unfinished[self] = uploads.unfinished.pop(self, None)
        self._held += size
        uploads.room -= size
        while uploads.room < 0 and uploads.unfinished:
            next(iter(uploads.unfinished))._refuse(503, "this worker holds too many unfinished uploads")

    def _stop_waiting(self) -> None:
        if self._upload_timer:
            self._upload_timer.cancel()
            self._upload_timer = None
            del self._uploads.unfinished[self]

    def _release(self) -> None:
        self._uploads.room += self._held
        self._held = 0

    def _refuse(self, status: int, detail: str) -> None:
        metrics.count_request("other", status, 0)
        body = msgspec.json.encode(Problem(detail))
        head = [
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}",
            "content-type: application/json",
            f"content-length: {len(body)}",
            "connection: close",
            *(["retry-after: 1"] if status == 503 else []),
        ]
        self._output.end("\r\n".join([*head, "", ""]).encode() + body)
        self.connection_lost(ConnectionAbortedError())

    def pause_writing(self) -> None:
        super().pause_writing()
        self._download_timer = self.loop.call_later(self._uploads.seconds, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._download_timer:
            self._download_timer.cancel()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_timer.cancel()
        self._stop_waiting()
        self._release()
        super().connection_lost(exc)
