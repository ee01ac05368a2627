"""Retrying and splitting, without any I/O.

A plan is a generator. It yields the requests to send and the seconds to wait, and is given each reply. So
one plan serves both the blocking and the asynchronous client.
"""

import json
import random
import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from email.utils import parsedate_to_datetime
from typing import NamedTuple, TypeVar

import httpx

from reelrank_client.errors import (
    AccessError,
    InvalidRequestError,
    NotFoundError,
    ReelrankError,
    UnavailableError,
)
from reelrank_client.replies import Json

T = TypeVar("T")

# Well within the server's default limits, so that no request keeps a worker busy for long.
_PART_ENTRIES, _PART_BYTES = 1000, 2**20
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 30
_PASSING = (408, 429, 502, 503, 504)
_ERRORS = {401: AccessError, 403: AccessError, 404: NotFoundError} | dict.fromkeys(_PASSING, UnavailableError)


class Call(NamedTuple):
    method: str
    path: str
    body: bytes | None = None


Outcome = httpx.Response | httpx.RequestError | None
Plan = Generator[Call | float, Outcome, T]


def _plain(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent")


def encode(body: object) -> bytes:
    try:
        return json.dumps(body, default=_plain, allow_nan=False, separators=(",", ":")).encode()
    except (TypeError, ValueError) as error:
        raise InvalidRequestError(str(error)) from None


def _asked_wait(reply: httpx.Response) -> float:
    text = reply.headers.get("Retry-After", "")
    with suppress(ValueError, TypeError):
        is_seconds = text.isdecimal()
        return int(text) if is_seconds else (parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds()
    return 0


def _body(reply: httpx.Response) -> Json:
    """A proxy may have answered in the server's place, and not in JSON."""
    body, status = None, reply.status_code
    with suppress(ValueError):
        body = reply.json()
    if reply.is_success and isinstance(body, dict):
        return body
    kind = _ERRORS.get(status, InvalidRequestError if reply.is_client_error else ReelrankError)
    problem = body if isinstance(body, dict) else {}
    detail = problem.get("detail", f"the reply, with status {status}, is not reelrank's")
    raise kind(detail, status, problem.get("field"))


def exchange(call: Call, retries: int) -> Plan[Json]:
    """Every route can be repeated safely, once events have ids."""
    attempt = 0
    while True:
        outcome = yield call
        if not isinstance(outcome, httpx.Response):
            if attempt == retries:
                raise UnavailableError(f"no reply: {outcome!r}") from outcome
            asked = 0.0
        else:
            asked = _asked_wait(outcome)
            if outcome.status_code not in _PASSING or attempt == retries or asked > _LONGEST_WAIT:
                return _body(outcome)
        # The random part keeps clients that failed together from returning together.
        yield max(asked, 0) + random.uniform(0.5, 1) * min(_FIRST_WAIT * 2**attempt, _LONGEST_WAIT)
        attempt += 1


def _parts(entries: Iterable[Mapping[str, object]]) -> Iterator[list[bytes]]:
    part: list[bytes] = []
    size = 0
    for entry in map(encode, entries):
        if part and (len(part) == _PART_ENTRIES or size + len(entry) > _PART_BYTES):
            yield part
            part, size = [], 0
        part.append(entry)
        size += len(entry) + 1
    if part:
        yield part


def _renumbered(error: ReelrankError, name: str, done: int) -> ReelrankError:
    """Make it count entries as the caller does."""
    if error.field and (place := re.match(rf"{name}\.(\d+)", error.field)):
        field = f"{name}.{int(place[1]) + done}{error.field[place.end() :]}"
        error.args, error.field = (str(error).replace(error.field, field, 1),), field
    error.done = done
    return error


def in_parts(
    method: str, path: str, name: str, entries: Iterable[Mapping[str, object]], retries: int
) -> Plan[list[Json]]:
    """Send `{name: entries}` in order, in as many requests as the server's limits take."""
    replies, done, most = [], 0, _PART_ENTRIES
    try:
        for waiting in _parts(entries):
            while part := waiting[:most]:
                body = b'{"%s":[%s]}' % (name.encode(), b",".join(part))
                try:
                    replies.append((yield from exchange(Call(method, path, body), retries)))
                except InvalidRequestError as error:
                    # Too large, or with an entry that made the body unreadable, such as half an emoji.
                    if error.status != 413 and error.field not in (name, "body"):
                        raise
                    if len(part) == 1:
                        error.field = f"{name}.0"
                        raise
                    most = len(part) // 2
                else:
                    waiting, done = waiting[len(part) :], done + len(part)
    except ReelrankError as error:
        raise _renumbered(error, name, done) from error.__cause__
    return replies
