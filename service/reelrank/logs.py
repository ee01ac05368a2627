"""One JSON object per line on stderr. JSON escaping keeps users' text from forging a line."""

import logging
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import msgspec

_encode = msgspec.json.Encoder().encode
_MAX_WAITING_LINES = 10_000
_GATHER_SECONDS, _FLUSH_SECONDS = 0.05, 0.5


class Output:
    """Writes from a thread of its own, so that a stderr which nobody reads costs lines and not requests."""

    def __init__(self) -> None:
        self.count_dropped: Callable[[int], None] = lambda _: None
        self._lines: deque[bytes] = deque()
        self._flushes: deque[threading.Event] = deque()
        self._hurry = threading.Event()
        self._stuck = False
        threading.Thread(target=self._run, name="log", daemon=True).start()

    def add(self, line: object) -> None:
        if len(self._lines) < _MAX_WAITING_LINES:
            self._lines.append(_encode(line))
        else:
            self.count_dropped(1)

    def flush(self) -> None:
        """Wait for what was added, unless an earlier wait was in vain and stderr is still blocked."""
        if not self._stuck:
            self._flushes.append(written := threading.Event())
            self._hurry.set()
            self._stuck = not written.wait(_FLUSH_SECONDS)

    def _run(self) -> None:
        while True:
            self._hurry.wait(_GATHER_SECONDS)
            self._hurry.clear()
            flushes = [self._flushes.popleft() for _ in range(len(self._flushes))]
            while self._lines:
                self._write_some()
            self._stuck = False
            for written in flushes:
                written.set()

    def _write_some(self) -> None:
        chunk = self._lines.popleft() + b"\n"
        # A longer write to a pipe could be interleaved with another worker's.
        while self._lines and len(chunk) + len(self._lines[0]) < select.PIPE_BUF:
            chunk += self._lines.popleft() + b"\n"
        # A full disk or a closed pipe.
        with suppress(OSError):
            while chunk:
                chunk = chunk[os.write(2, chunk) :]
        if chunk:
            self.count_dropped(chunk.count(b"\n"))


output = cache(Output)


def now() -> float:
    return int(time.time() * 1000) / 1000


class JsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields = {"time": now(), "level": record.levelname.lower(), "message": record.getMessage()}
        fields |= {"logger": record.name, "pid": record.process}
        if request_id := getattr(record, "request_id", None):
            fields["request_id"] = request_id
        if record.exc_info:
            fields["traceback"] = logging.Formatter().formatException(record.exc_info)
        output().add(fields)
        # These lines are rare, and may be the process's last.
        output().flush()


CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"json": {"class": "reelrank.logs.JsonHandler"}},
    "root": {"handlers": ["json"], "level": "WARNING"},
    "loggers": {"reelrank": {"level": "INFO"}, "uvicorn.error": {"level": "INFO"}},
}
