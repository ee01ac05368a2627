"""One JSON object per line on stderr. JSON escaping keeps users' text from forging a line."""

import logging
import sys
import time
from contextlib import suppress

import msgspec

_encode = msgspec.json.Encoder().encode


def write(level: str, message: str, **fields: object) -> None:
    """Also called directly for the access log, where `logging` would cost a tenth of a request."""
    line = _encode({"time": round(time.time(), 3), "level": level, "message": message, **fields})
    # A full disk or a closed pipe must not fail the request that is being logged.
    with suppress(OSError):
        sys.stderr.buffer.write(line + b"\n")
        sys.stderr.buffer.flush()


class JsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields: dict[str, object] = {"logger": record.name, "pid": record.process}
        if request_id := getattr(record, "request_id", None):
            fields["request_id"] = request_id
        if record.exc_info:
            fields["traceback"] = logging.Formatter().formatException(record.exc_info)
        write(record.levelname.lower(), record.getMessage(), **fields)


CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"json": {"class": "reelrank.logs.JsonHandler"}},
    "root": {"handlers": ["json"], "level": "WARNING"},
    "loggers": {"reelrank": {"level": "INFO"}, "uvicorn.error": {"level": "INFO"}},
}
