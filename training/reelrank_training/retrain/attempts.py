"""The last candidate that was dealt with, so that the same data is not fitted again and again.

The versions alone cannot tell: one that was rolled back looks like one whose job died before promoting it.
"""

import msgspec
from msgspec import Struct

from reelrank.registry import Registry

_FILE = "retraining/last.json"


class Attempt(Struct, frozen=True):
    version: str
    as_of: float
    fingerprint: str


def last_attempt(registry: Registry) -> Attempt | None:
    try:
        return msgspec.json.decode(registry.read(_FILE) or b"null", type=Attempt | None)
    except msgspec.DecodeError:
        # It costs one more fit, which then replaces the file.
        return None


def record_attempt(registry: Registry, attempt: Attempt) -> None:
    registry.write(_FILE, msgspec.json.encode(attempt))
