"""One JSON object per line on stderr. JSON escaping keeps users' text from forging a line."""

import asyncio
import logging
import select
import sys
import time
from contextlib import suppress

import msgspec

_encode = msgspec.json.Encoder().encode


def _line(level: str, message: str, fields: dict[str, object]) -> bytes:
    return _encode({"time": round(time.time(), 3), "level": level, "message": message, **fields}) + b"\n"


def _write(lines: bytes) -> None:
    # A full disk or a closed pipe must not fail the request that is being logged.
    with suppress(OSError):
        sys.stderr.buffer.write(lines)
        sys.stderr.buffer.flush()


class AccessLog:
    """Writes once per turn of the event loop. `logging` would cost a tenth of a request."""

    def __init__(self) -> None:
        self._lines = b""

    def add(self, **fields: object) -> None:
        line = _line("info", "request", fields)
        # A longer write to a pipe could be interleaved with another worker's.
        if len(self._lines) + len(line) > select.PIPE_BUF:
            self._flush()
        if not self._lines:
            asyncio.get_running_loop().call_soon(self._flush)
        self._lines += line

    def _flush(self) -> None:
        _write(self._lines)
        self._lines = b""


class JsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields: dict[str, object] = {"logger": record.name, "pid": record.process}
        if request_id := getattr(record, "request_id", None):
            fields["request_id"] = request_id
        if record.exc_info:
            fields["traceback"] = logging.Formatter().formatException(record.exc_info)
        _write(_line(record.levelname.lower(), record.getMessage(), fields))


CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"json": {"class": "reelrank.logs.JsonHandler"}},
    "root": {"handlers": ["json"], "level": "WARNING"},
    "loggers": {"reelrank": {"level": "INFO"}, "uvicorn.error": {"level": "INFO"}},
}
