"""Run the job on a cron schedule, each time in a process of its own, which takes its memory with it."""

import os
import subprocess
import sys
import time
from dataclasses import asdict
from datetime import UTC, datetime
from typing import NoReturn

from croniter import CroniterError, croniter
from rich.console import Console

from reelrank.errors import ConfigError
from reelrank_training.retrain.settings import Ending, Settings

# Under the 10 s after which Docker kills a container that it has asked to stop.
_GRACE_SECONDS = 8
# Short naps follow the wall clock through a suspend or a correction.
_NAP_SECONDS = 30
_PARENTS_OWN = ("REELRANK_SCHEDULE", "REELRANK_IGNORE")


def next_time(expression: str) -> datetime:
    try:
        moment: datetime = croniter(expression, datetime.now(UTC)).get_next(datetime)
    except CroniterError as error:
        raise ConfigError(
            f"--schedule {expression!r} is no cron expression that ever comes due ({error}). "
            'For 03:00 UTC every day, use "0 3 * * *"'
        ) from None
    return moment


def run_on_schedule(expression: str, settings: Settings, console: Console) -> NoReturn:
    """A time that comes due during a run is skipped."""
    while True:
        due = next_time(expression)
        console.print(f"Next run at {due:%Y-%m-%d %H:%M:%S} UTC.")
        while (left := due.timestamp() - time.time()) > 0:
            time.sleep(min(left, _NAP_SECONDS))
        try:
            code = _run_child(settings)
        except OSError as error:
            console.print(f"The run could not start: {error}. The schedule goes on.")
            continue
        if code not in set(Ending):
            console.print(f"The run failed with exit code {code}. The schedule goes on.")


def _run_child(settings: Settings) -> int:
    # By environment, since anyone can read a command line, and the Redis URL may hold a password.
    environment = {name: value for name, value in os.environ.items() if name not in _PARENTS_OWN}
    environment |= {
        f"REELRANK_{name.upper()}": str(v) for name, v in asdict(settings).items() if v is not None
    }
    child = subprocess.Popen([sys.executable, "-P", "-m", "reelrank_training", "retrain"], env=environment)
    try:
        return child.wait()
    finally:
        child.terminate()
        try:
            child.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
