"""`--ignore`: periods whose events are left out, which is the way back from a flood.

They are kept in the registry's state, not in a version, so that they hold through a rollback, for a scheduled
job on another machine, and when ignoring leaves nothing to fit.
"""

from collections.abc import Collection, Sequence

import msgspec
from msgspec.structs import replace

from reelrank.errors import ConfigError, RegistryError
from reelrank.features.times import iso_seconds
from reelrank.registry import Registry
from reelrank.state import Period

# Where earlier releases kept them.
_OLD_FILE = "retraining/ignored.json"
NONE = "none"


def parse_period(text: str) -> Period:
    try:
        start, end = (iso_seconds(part.strip()) for part in text.split("/"))
    except (ValueError, OverflowError):
        raise ConfigError(
            f"--ignore takes two ISO 8601 times, as in 2026-03-01T14:00/2026-03-01T15:30, or {NONE}"
        ) from None
    if start >= end:
        raise ConfigError("--ignore: the period must start before it ends")
    return Period(start, end)


def _add(registry: Registry, periods: Collection[Period], forget: bool = False) -> None:
    registry.change(
        lambda state: replace(state, ignored=tuple(sorted({*periods, *(() if forget else state.ignored)})))
    )


def read_ignored(registry: Registry) -> Sequence[Period]:
    if (old := registry.read(_OLD_FILE)) is not None:
        try:
            _add(registry, msgspec.json.decode(old, type=list[Period]))
        except msgspec.DecodeError as error:
            raise RegistryError(
                f"{_OLD_FILE} is corrupt: {error}. Start again with --ignore {NONE}"
            ) from None
        registry.remove(_OLD_FILE)
    return registry.state().ignored


def ignore(registry: Registry, texts: Sequence[str]) -> None:
    """Add these periods to the remembered ones. NONE forgets the remembered ones first."""
    given = [parse_period(text) for text in texts if text != NONE]
    if NONE in texts:
        registry.remove(_OLD_FILE)
    _add(registry, given, forget=NONE in texts)
