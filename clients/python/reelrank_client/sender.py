"""Send events in the background, so that a page never waits for them."""

import asyncio
import json
import logging
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self, Unpack

from reelrank_client.client import Client, identified
from reelrank_client.errors import BufferFullError, InvalidRequestError, ReelrankError
from reelrank_client.exchanges import encode
from reelrank_client.processes import PerProcess
from reelrank_client.requests import Event

log = logging.getLogger("reelrank_client")

_BATCH = 1000


def _log_refusal(event: Event, error: InvalidRequestError) -> None:
    log.error("the server refused event %r: %s", event["event_id"], error)


@dataclass
class _Buffer:
    """One process's events. A forked child leaves those of its parent for the parent to send."""

    # Any thread appends. Only the one that holds `sending` removes.
    events: list[Event] = field(default_factory=list)
    sending: threading.Lock = field(default_factory=threading.Lock)
    # Taken for good by whoever starts the thread.
    started: threading.Lock = field(default_factory=threading.Lock)
    closed: threading.Event = field(default_factory=threading.Event)


class EventSender:
    """`add` never waits for the network, so asynchronous code uses this same class.

    Events that cannot be delivered stay for the next attempt. One that the server refuses goes to
    `on_refused`, and the others are sent without it.
    """

    def __init__(
        self,
        client: Client,
        *,
        interval: float = 1,
        capacity: int = 100_000,
        on_refused: Callable[[Event, InvalidRequestError], None] = _log_refusal,
    ) -> None:
        self._client, self._interval, self._capacity = client, interval, capacity
        self._on_refused = on_refused
        self._buffers = PerProcess(_Buffer)

    @property
    def _events(self) -> list[Event]:
        return self._buffers.get().events

    @property
    def unsent(self) -> list[Event]:
        return list(self._events)

    def add(self, **event: Unpack[Event]) -> None:
        """Left out, the `timestamp` is that of this call, however late the event is delivered."""
        buffer = self._buffers.get()
        if buffer.closed.is_set():
            raise ReelrankError("the sender is closed")
        if len(self._events) >= self._capacity:
            raise BufferFullError(f"{self._capacity} events are waiting to be sent")
        if event.get("timestamp") is None:
            event["timestamp"] = time.time()
        # A copy, which later changes to the caller's objects cannot reach.
        buffer.events.append(json.loads(encode(identified(event))))
        if buffer.started.acquire(blocking=False):
            threading.Thread(target=self._keep_sending, name="reelrank-events", daemon=True).start()

    def flush(self) -> None:
        """Send all that was added before this call, or raise."""
        with self._buffers.get().sending:
            left = len(self._events)
            while left:
                left -= self._send(self._events[: min(left, _BATCH)])

    def _send(self, batch: list[Event]) -> int:
        """Return how many events left the buffer."""
        try:
            self._client.send_events(batch)
        except ReelrankError as error:
            del self._events[: error.done]
            place = re.match(r"events\.(\d+)", error.field or "")
            if not place:
                raise
            refused = self._events.pop(int(place[1]) - error.done)
            self._on_refused(refused, InvalidRequestError(str(error), error.status, error.field))
            return error.done + 1
        del self._events[: len(batch)]
        return len(batch)

    def _keep_sending(self) -> None:
        while not self._buffers.get().closed.wait(self._interval):
            try:
                self.flush()
            # A fault in `on_refused` must not end the thread either.
            except Exception as error:
                log.warning("%d events are waiting: %s", len(self._events), error)

    def close(self) -> None:
        """Flush and stop. If this raises, `unsent` has what was not delivered."""
        self._buffers.get().closed.set()
        self.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)
