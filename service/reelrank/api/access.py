"""API keys, and who may call what."""

import hashlib
import hmac
import ipaddress
from collections.abc import Mapping

from pydantic import SecretStr
from starlette.exceptions import HTTPException

from reelrank.errors import ConfigError
from reelrank.settings import Settings

_OPEN_PATHS = {"/", "/healthz", "/readyz", "/docs", "/openapi.json", "/favicon.ico"}
_OPEN_FOLDER = "/static/"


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


class Access:
    def __init__(self, settings: Settings) -> None:
        self._keys = {"read": _fingerprints(settings.read_keys), "write": _fingerprints(settings.write_keys)}
        self._keyless = not any(self._keys.values())
        if self._keyless and not (settings.allow_no_keys or _is_loopback(settings.host)):
            raise ConfigError(
                f"refusing to listen on {settings.host} without API keys. Set REELRANK_READ_KEYS and "
                "REELRANK_WRITE_KEYS, or pass --allow-no-keys."
            )

    def _grants(self, scope: str, offered: bytes) -> bool:
        return sum(hmac.compare_digest(offered, key) for key in self._keys[scope]) > 0

    def check(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> None:
        scope = "write" if method in ("PUT", "DELETE") or path == "/events" else "read"
        if self._keyless:
            # Otherwise any web page that the operator visits could post events to their loopback.
            if scope == "write" and headers.get(b"sec-fetch-site") == b"cross-site":
                raise HTTPException(403, "a page of another site cannot write without an API key")
            return
        if path in _OPEN_PATHS or path.startswith(_OPEN_FOLDER):
            return
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        offered = _fingerprint(token if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b""))
        granted = [name for name in self._keys if self._grants(name, offered)]
        if not granted:
            detail = "send a valid API key, as `Authorization: Bearer KEY` or `X-API-Key: KEY`"
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        if scope not in granted:
            raise HTTPException(403, f"this API key lacks the {scope} scope")
