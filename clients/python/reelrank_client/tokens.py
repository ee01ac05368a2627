"""Tokens with which a web page acts as one signed-in user."""

import hmac
import time
from base64 import urlsafe_b64encode

from reelrank_client.exchanges import encode
from reelrank_client.requests import Id


def _text(content: bytes) -> bytes:
    return urlsafe_b64encode(content).rstrip(b"=")


def user_token(secret: str, user_id: Id, seconds: float = 3600) -> str:
    """A JWT for the header X-User-Token, signed with the server's REELRANK_TOKEN_SECRET."""
    parts = {"alg": "HS256", "typ": "JWT"}, {"sub": str(user_id), "exp": int(time.time() + seconds)}
    signed = b".".join(_text(encode(part)) for part in parts)
    return (signed + b"." + _text(hmac.digest(secret.encode(), signed, "sha256"))).decode()
