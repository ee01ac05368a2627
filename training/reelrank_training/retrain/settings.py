"""What a run is told, and how it can end."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from reelrank.options import DEFAULT_HOME
from reelrank.state import POSITIVE

DAY = 24 * 3600


@dataclass(frozen=True)
class Settings:
    """Each field is a flag of `retrain`, and its name in capitals follows REELRANK_."""

    home: Path = DEFAULT_HOME
    models: str | None = None
    redis_url: str | None = None
    share: float = 100
    keep: int = 5
    impression_wait: float = 30
    click_window: float = 1800
    lock_seconds: float = 10
    window_days: float | None = None
    auto: bool = False
    auto_days: float = 7
    goal: str = POSITIVE


class Ending(IntEnum):
    """Exit codes. 1 is an error, and 2 a wrong command line."""

    DONE = 0
    # By the data checks or by the gate.
    REJECTED = 3
    # Another run holds the lock, or someone changed what serves: during the run, or by a rollback before it.
    GAVE_WAY = 4
