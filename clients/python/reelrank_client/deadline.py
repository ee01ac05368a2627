"""One attempt with a limit on its whole time. httpx limits each read alone, so a trickle would never end."""

import asyncio
import contextvars
import threading
import time
from concurrent.futures import Future

import httpx

from reelrank_client.exchanges import Call


def _late(seconds: float | None) -> httpx.TimeoutException:
    return httpx.TimeoutException(f"the attempt took over {seconds} seconds")


def _fetch(http: httpx.Client, call: Call, seconds: float | None) -> httpx.Response:
    """It gives up on a late reply, so that an abandoned attempt frees its thread and its connection."""
    started, parts = time.monotonic(), []
    with http.stream(call.method, call.path, content=call.body) as reply:
        for part in reply.iter_bytes():
            if seconds is not None and time.monotonic() - started > seconds:
                raise _late(seconds)
            parts.append(part)
    reply.headers.pop("Content-Encoding", None)
    return httpx.Response(reply.status_code, headers=reply.headers, content=b"".join(parts))


def attempt(http: httpx.Client, call: Call, seconds: float | None) -> httpx.Response:
    """In a thread, since nothing can interrupt a blocking read or the look-up of a host name."""
    outcome: Future[httpx.Response] = Future()

    def work() -> None:
        try:
            outcome.set_result(_fetch(http, call, seconds))
        except Exception as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    except RuntimeError:
        # Python 3.12 starts no thread in `atexit`, where a program may send its last events.
        work()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        raise _late(seconds) from None


async def attempt_async(http: httpx.AsyncClient, call: Call, seconds: float | None) -> httpx.Response:
    try:
        async with asyncio.timeout(seconds):
            return await http.request(call.method, call.path, content=call.body)
    except TimeoutError:
        raise _late(seconds) from None
