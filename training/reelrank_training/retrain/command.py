"""`reelrank-train retrain`, once or on a cron schedule."""

import math
import os
import signal
import subprocess
import sys
import time
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated, NoReturn

import typer
from croniter import CroniterError, croniter
from rich.console import Console

from reelrank.errors import ConfigError
from reelrank.options import DEFAULT_HOME, Home, Models, RedisUrl
from reelrank.registry import Registry, check_share
from reelrank_training.retrain import ignored
from reelrank_training.retrain.settings import Ending, Settings

# Under the 10 s after which Docker kills a container that it has asked to stop.
_GRACE_SECONDS = 8
# Short naps follow the wall clock through a suspend or a correction.
_NAP_SECONDS = 30
_PARENTS_OWN = ("REELRANK_SCHEDULE", "REELRANK_IGNORE")


def _exit_on_signals(scheduled: bool) -> None:
    """Exiting unwinds the stack, which releases the lock and removes a half-written bundle."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: sys.exit(0 if scheduled else 128 + number))


def retrain(
    home: Home = DEFAULT_HOME,
    models: Models = None,
    redis_url: RedisUrl = None,
    schedule: Annotated[
        str | None,
        typer.Option(envvar="REELRANK_SCHEDULE", metavar="CRON", help="Keep running, at these times (UTC)."),
    ] = None,
    share: Annotated[
        float, typer.Option(envvar="REELRANK_SHARE", help="Percentage of users; under 100 makes a canary.")
    ] = Settings.share,
    keep: Annotated[
        int, typer.Option(envvar="REELRANK_KEEP", min=1, help="Newest versions to keep.")
    ] = Settings.keep,
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            envvar="REELRANK_IGNORE",
            metavar="FROM/TO",
            help="From now on, leave out the events received between two ISO times. `none` forgets them all.",
        ),
    ] = None,
    impression_wait: Annotated[
        float,
        typer.Option(
            envvar="REELRANK_IMPRESSION_WAIT",
            min=0,
            help="Seconds until an impression counts as a non-click.",
        ),
    ] = Settings.impression_wait,
    click_window: Annotated[
        float,
        typer.Option(
            envvar="REELRANK_CLICK_WINDOW",
            min=0,
            help="Seconds within which a click answers an impression, where either has no request id.",
        ),
    ] = Settings.click_window,
    lock_seconds: Annotated[
        float, typer.Option(envvar="REELRANK_LOCK_SECONDS", min=1, help="How long a dead run's lock lasts.")
    ] = Settings.lock_seconds,
) -> None:
    """Refit on the sources and the logged events, and promote the result if it passes the gate.

    Exit codes: 0 promoted or nothing new, 1 error, 3 rejected, 4 gave way to another run or an operator.
    """
    from reelrank_training.retrain.job import run_once

    check_share(share)
    if not math.isfinite(impression_wait + click_window + lock_seconds):
        raise ConfigError("--impression-wait, --click-window and --lock-seconds must be finite")
    if schedule is not None:
        next_time(schedule)
    if ignore:
        registry = Registry.at(home, models)
        registry.active()
        ignored.ignore(registry, ignore)
    settings = Settings(home, models, redis_url, share, keep, impression_wait, click_window, lock_seconds)
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    _exit_on_signals(scheduled=schedule is not None)
    if schedule is not None:
        run_on_schedule(schedule, settings, console)
    raise typer.Exit(run_once(settings, console))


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
    """Each run is a process, to give its memory back. A time that comes due during a run is skipped."""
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
