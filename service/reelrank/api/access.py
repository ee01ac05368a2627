"""Who may call what: API keys, and what keeps web pages away from a server that has none."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from pydantic import SecretStr
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from reelrank.api.browser import Browser, Browsers
from reelrank.errors import ConfigError
from reelrank.settings import Settings

_OPEN_PATHS = {"/", "/healthz", "/readyz", "/docs", "/openapi.json", "/favicon.ico", "/access"}
_OPEN_FOLDER = "/static/"
_WRITING_METHODS = ("PUT", "PATCH", "DELETE")
_NAME = r"(?:[\w.-]+|\[[0-9a-f:.]+\])"


def _fingerprint(key: bytes) -> bytes:
    # Of one length, so that comparing them tells nothing of a key's length either.
    return hashlib.sha256(key.strip()).digest()


def _fingerprints(keys: SecretStr) -> list[bytes]:
    return [_fingerprint(key) for key in keys.get_secret_value().encode().split(b",") if key.strip()]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(64)
def _rebindable_name(host: bytes) -> str | None:
    """The Host header's name, if a stranger's DNS could point it at this machine."""
    name = re.sub(r":\d*$", "", host.decode("latin-1").lower()).removesuffix(".")
    with suppress(ValueError):
        ipaddress.ip_address(name.strip("[]"))
        return None
    return None if name.rpartition(".")[2] == "localhost" else name


def _listed(variable: str, text: str, pattern: str, example: str) -> list[str]:
    entries = [entry.strip().lower().removesuffix("/") for entry in text.split(",") if entry.strip()]
    for entry in entries:
        if entry != "*" and not re.fullmatch(pattern, entry, re.ASCII):
            raise ConfigError(f"{variable}: {entry!r} must have the form {example}, or be *")
    return entries


def _origins(variable: str, text: str) -> list[str]:
    origins = _listed(variable, text, rf"\w[\w+.-]*://{_NAME}(:\d+)?", "https://shop.example")
    # Browsers leave the default port out.
    return [re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", one) for one in origins]


def _is_merge(method: str, path: str) -> bool:
    # No other POST begins so.
    return method == "POST" and path.startswith("/users/")


def takes_event_key(method: str, path: str) -> bool:
    return (method == "POST" and path in ("/events", "/rank", "/page")) or _is_merge(method, path)


def scope_of(method: str, path: str) -> str | None:
    """The scope that a request needs of its key, if it needs one."""
    if method in _WRITING_METHODS or path.startswith("/events") or _is_merge(method, path):
        return "write"
    return None if path in _OPEN_PATHS or path.startswith(_OPEN_FOLDER) else "read"


class Access:
    def __init__(self, settings: Settings) -> None:
        self._keys = {
            "read": _fingerprints(settings.read_keys),
            "write": _fingerprints(settings.write_keys),
            "event": _fingerprints(settings.event_keys),
        }
        if set(self._keys["event"]) & {*self._keys["read"], *self._keys["write"]}:
            raise ConfigError(
                "a key in REELRANK_EVENT_KEYS is public, so it cannot be a read or write key too"
            )
        self._keyless = not any(self._keys.values())
        if self._keyless and not (settings.allow_no_keys or _is_loopback(settings.host)):
            raise ConfigError(
                f"refusing to listen on {settings.host} without API keys. Set REELRANK_READ_KEYS and "
                "REELRANK_WRITE_KEYS, or pass --allow-no-keys."
            )
        self._origins = _origins("REELRANK_CORS_ORIGINS", settings.cors_origins)
        self.image_origins = _origins("REELRANK_IMAGE_ORIGINS", settings.image_origins)
        self._hosts = _listed("REELRANK_ALLOWED_HOSTS", settings.allowed_hosts, _NAME, "recs.example")
        only_loopback = self._keyless and not settings.allow_no_keys
        self._checks_host = "*" not in self._hosts and bool(self._hosts or only_loopback)
        self._browsers = Browsers(settings)

    def with_cors(self, app: ASGIApp) -> ASGIApp:
        if not self._origins:
            return app
        return CORSMiddleware(
            app,
            allow_origins=self._origins,
            allow_methods=("GET", "POST", *_WRITING_METHODS),
            allow_headers=(
                "Authorization",
                "X-API-Key",
                "X-Request-ID",
                "X-User-Token",
                "If-Match",
                "If-None-Match",
            ),
            expose_headers=("ETag", "Retry-After", "X-Request-ID"),
            max_age=7200,
        )

    def _is_foreign_page(self, headers: Mapping[bytes, bytes]) -> bool:
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site")
        if origin is None:
            return site == b"cross-site"
        # A proxy may have changed the Host header, but not what the browser says of the page.
        own = site == b"same-origin" or origin.partition(b"://")[2] == headers.get(b"host")
        return not (own or "*" in self._origins or origin.decode("latin-1") in self._origins)

    def scopes(self, headers: Mapping[bytes, bytes]) -> list[str]:
        """Those of the request's key."""
        if self._keyless:
            return ["read", "write"]
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        offered = _fingerprint(token if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b""))
        return [
            name for name, keys in self._keys.items() if sum(hmac.compare_digest(offered, k) for k in keys)
        ]

    def check(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> Browser | None:
        """Raise unless the request may go on. One with an event key is bound by the result."""
        if self._checks_host:
            name = _rebindable_name(headers.get(b"host", b"localhost"))
            if name is not None and name not in self._hosts:
                raise HTTPException(403, "this host name is not listed in REELRANK_ALLOWED_HOSTS")
        scope = scope_of(method, path)
        if self._keyless:
            if scope == "write" and self._is_foreign_page(headers):
                raise HTTPException(403, "this page's origin is not listed in REELRANK_CORS_ORIGINS")
            return None
        if not scope:
            return None
        granted = self.scopes(headers)
        if not granted:
            detail = "send a valid API key, as `Authorization: Bearer KEY` or `X-API-Key: KEY`"
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        if scope in granted:
            return None
        if "event" in granted and takes_event_key(method, path):
            return self._browsers.caller(headers)
        raise HTTPException(403, f"this API key lacks the {scope} scope")
