"""A steady trickle of requests that records every exchange."""

import itertools
import threading
import time
from typing import NamedTuple

import httpx

from tests.harness import event, wait_until

WRITER = "writer"
_WHEN = {"user_id": "1", "timestamp": 4e9}
PREDICT = {**_WHEN, "item_id": "5"}
RANK = {**_WHEN, "k": 1000}
READS = ("/predict", "/rank")


class Exchange(NamedTuple):
    path: str
    request: dict
    sent: float
    seconds: float
    # None if the connection failed.
    status: int | None
    reply: dict

    @property
    def degraded(self):
        return self.reply.get("degraded", False)

    @property
    def healthy(self):
        return self.status == 200 and not self.degraded

    @property
    def answer(self):
        return self.reply["items" if self.path == "/rank" else "probability"]


class Load:
    """One client each for /predict, /rank and /events. The events concern a user of their own."""

    def __init__(self, url, rank=RANK, keep_alive=True):
        self.exchanges = []
        self._stopped = threading.Event()
        self._client = httpx.Client(
            base_url=url, timeout=60, trust_env=False, headers={} if keep_alive else {"Connection": "close"}
        )
        bodies = {
            "/predict": itertools.repeat(PREDICT),
            "/rank": itertools.repeat(rank),
            "/events": ({"events": [event(WRITER, f"i{n}", event_id=f"e{n}")]} for n in itertools.count()),
        }
        self._threads = [threading.Thread(target=self._send, args=pair) for pair in bodies.items()]

    def _send(self, path, bodies):
        while not self._stopped.wait(0.02):
            body, sent = next(bodies), time.monotonic()
            try:
                response = self._client.post(path, json=body)
                status, reply = response.status_code, response.json()
            except httpx.TransportError as error:
                status, reply = None, {"error": repr(error)}
            self.exchanges.append(Exchange(path, body, sent, time.monotonic() - sent, status, reply))

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        for thread in self._threads:
            thread.join()
        self._client.close()

    def on(self, *paths, since=0.0):
        return [one for one in list(self.exchanges) if one.path in paths and one.sent > since]

    def next(self, count=3):
        """Wait for `count` exchanges on each path that begin after now, and return all such exchanges."""
        now = time.monotonic()
        wait_until(lambda: all(len(self.on(path, since=now)) >= count for path in (*READS, "/events")))
        return self.on(*READS, "/events", since=now)

    def wait_until_healthy(self):
        wait_until(lambda: all(one.healthy for one in self.next()))

    def acknowledged(self, since=0.0):
        """The items of the events that got a 200."""
        writes = self.on("/events", since=since)
        return {one.request["events"][0]["item_id"] for one in writes if one.status == 200}


def stored(server):
    """The items of the load's events that the store holds."""
    wait_until(lambda: server.http.get(f"/users/{WRITER}").is_success)
    return [past["item_id"] for past in server.get(f"/users/{WRITER}")["history"]]


def assert_right_or_degraded(load):
    """Every read got a 200, and those not marked degraded all gave the same answer."""
    for path in READS:
        assert [one for one in load.on(path) if one.status != 200] == []
        assert len({repr(one.answer) for one in load.on(path) if not one.degraded}) == 1
