"""Periods whose events training leaves out: the way back from a flood.

They are kept beside the versions, not in one, so that they hold through a rollback, for a scheduled job
on another machine, and when ignoring leaves nothing to fit.
"""

from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from reelrank.errors import ConfigError, RegistryError
from reelrank.features.times import iso_seconds
from reelrank.registry import Registry

_FILE = "retraining/ignored.json"
NONE = "none"


class Period(Struct, frozen=True, order=True):
    """Unix seconds on the server's clock, both ends included."""

    start: float
    end: float

    @classmethod
    def parse(cls, text: str) -> "Period":
        try:
            start, end = (iso_seconds(part.strip()) for part in text.split("/"))
        except (ValueError, OverflowError):
            raise ConfigError(
                f"--ignore takes two ISO 8601 times, as in 2026-03-01T14:00/2026-03-01T15:30, or {NONE}"
            ) from None
        if start >= end:
            raise ConfigError("--ignore: the period must start before it ends")
        return cls(start, end)

    def __str__(self) -> str:
        moments = (datetime.fromtimestamp(end, UTC) for end in (self.start, self.end))
        return "/".join(moment.isoformat().replace("+00:00", "Z") for moment in moments)


def read_ignored(registry: Registry) -> list[Period]:
    try:
        return msgspec.json.decode(registry.read(_FILE) or b"[]", type=list[Period])
    except msgspec.DecodeError as error:
        raise RegistryError(f"{_FILE} is corrupt: {error}. Start it again with --ignore {NONE}") from None


def ignore(registry: Registry, texts: Sequence[str]) -> None:
    """Add these periods to the remembered ones. NONE forgets the remembered ones first."""
    given = {Period.parse(text) for text in texts if text != NONE}
    kept = [] if NONE in texts else read_ignored(registry)
    registry.write(_FILE, msgspec.json.encode(sorted(given.union(kept))))
