"""What a web page may do with an event key, which anyone can read off the page, and with a user's token."""

import re
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jwt
from starlette.exceptions import HTTPException

from reelrank.api.requests import RankFields, Visit
from reelrank.errors import ConfigError, InputError, UnavailableError
from reelrank.settings import Settings

MAX_EVENTS, BYTES_PER_EVENT = 100, 1024
MAX_BODY_BYTES = MAX_EVENTS * BYTES_PER_EVENT
# Once there are tokens, these ids are for visitors who are not signed in, and all others need a token.
VISITOR = "visitor-"
# Anyone with one token could try all shorter secrets. RFC 7518 asks for as many bytes as the hash has.
_LEAST_SECRET = 32
_BURST_SECONDS = 10
_OPEN_FIELDS = ("scenario", "history", "similar_to", "goes_with", "query")


class _Rate:
    def __init__(self, per_second: float, what: str) -> None:
        self._per_second, self._what = per_second, what
        self._burst = self._left = max(_BURST_SECONDS * per_second, MAX_EVENTS)
        self._counted_at = time.monotonic()

    def spend(self, amount: int) -> None:
        now = time.monotonic()
        self._left = min(self._left + (now - self._counted_at) * self._per_second, self._burst)
        self._counted_at = now
        if amount > self._left:
            wait = int((amount - self._left) / self._per_second) + 1
            raise HTTPException(429, f"event keys have {self._what}", {"Retry-After": str(wait)})
        self._left -= amount


class Browsers:
    """What all the pages that call one worker share."""

    def __init__(self, settings: Settings) -> None:
        self.events = _Rate(settings.event_key_rate, "sent too many events")
        self.lists = _Rate(settings.public_rate, "asked for too many lists")
        self.max_backlog = settings.event_key_backlog
        self._secret, self._longest_id = settings.token_secret.get_secret_value(), settings.max_id_length
        self.has_tokens = bool(self._secret)
        if 0 < len(self._secret) < _LEAST_SECRET:
            raise ConfigError(
                f"REELRANK_TOKEN_SECRET needs at least {_LEAST_SECRET} characters. Try: openssl rand -hex 32"
            )

    def _signed_in(self, token: bytes) -> str:
        if not self._secret:
            raise jwt.InvalidTokenError("this server has no REELRANK_TOKEN_SECRET")
        # A backend's clock may run ahead of ours, and its ids may be integers.
        options: jwt.types.Options = {"require": ["sub", "exp"], "verify_iat": False, "verify_sub": False}
        subject = jwt.decode(token, self._secret, ["HS256"], options)["sub"]
        user_id = str(subject)
        if type(subject) not in (str, int) or not 0 < len(user_id) <= self._longest_id:
            raise jwt.InvalidTokenError("`sub` must be a user's id")
        if user_id.startswith(VISITOR):
            raise jwt.InvalidTokenError(f"ids that start with {VISITOR} are for those who are not signed in")
        return user_id.encode().decode()

    def caller(self, headers: Mapping[bytes, bytes]) -> "Browser":
        token = headers.get(b"x-user-token")
        try:
            return Browser(self, None if token is None else self._signed_in(token))
        except (jwt.InvalidTokenError, UnicodeError) as error:
            raise HTTPException(
                401, f"X-User-Token: {error!s:.100}", {"WWW-Authenticate": "Bearer"}
            ) from None


class Browser(NamedTuple):
    """One request with an event key. Its methods raise unless it may go on."""

    shared: Browsers
    # The token's user.
    user_id: str | None

    def _check_user(self, user_id: str) -> None:
        if self.user_id is not None:
            if user_id != self.user_id:
                raise HTTPException(403, "X-User-Token is another user's")
        elif self.shared.has_tokens and not user_id.startswith(VISITOR):
            raise HTTPException(403, f"send X-User-Token, or a `user_id` that starts with {VISITOR}")

    def _spend_on_log(self, entries: int, backlog: int) -> None:
        if backlog >= self.shared.max_backlog:
            raise UnavailableError("event keys are refused until the store's log has been archived")
        self.shared.events.spend(entries)

    def check_events(self, user_ids: Sequence[str], size: int, backlog: int) -> None:
        if len(user_ids) > MAX_EVENTS or size > max(len(user_ids), 1) * BYTES_PER_EVENT:
            limits = f"{MAX_EVENTS} events at a time, and {BYTES_PER_EVENT} bytes for each"
            raise HTTPException(413, f"an event key may send {limits}")
        for user_id in user_ids:
            self._check_user(user_id)
        self._spend_on_log(len(user_ids), backlog)

    def check_merge(self, user_id: str, visitor_id: str, backlog: int) -> None:
        if user_id != self.user_id or not visitor_id.startswith(VISITOR):
            raise HTTPException(
                403, f"an event key may only merge an id that starts with {VISITOR} into its token's user"
            )
        self._spend_on_log(1, backlog)

    def check_lists(self, visit: Visit, lists: Sequence[RankFields]) -> None:
        """It also makes the token's user the visit's."""
        for body in (visit, *lists):
            for name in body.model_fields_set.difference(_OPEN_FIELDS, ("user_id", "shelves")):
                raise HTTPException(
                    403, f"an event key may not send `{name}`, only {', '.join(_OPEN_FIELDS)}"
                )
        if visit.user_id not in (None, self.user_id):
            raise HTTPException(403, "an event key may only name the user of its X-User-Token")
        visit.user_id = self.user_id
        self.shared.lists.spend(len(lists))


def not_public() -> HTTPException:
    """The same for a scenario that does not exist, so that a page learns no names."""
    return HTTPException(403, 'an event key may only ask for a scenario that has `"public": true`')


def for_a_page(error: InputError) -> InputError:
    """The text of an error in a scenario's rules can name attributes and their values."""
    own = re.sub(r"^shelves\.\d+\.", "", error.field).partition(".")[0]
    if own in ("shelves", *_OPEN_FIELDS[1:]):
        return error
    return InputError("scenario", "cannot serve this request; send it with a read key to see why")
