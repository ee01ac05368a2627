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

from reelrank.errors import ConfigError, ReelrankError
from reelrank.options import DEFAULT_HOME, Device, Goal, Home, Models, RedisUrl
from reelrank.registry import Registry, check_share
from reelrank_training.retrain import ignored
from reelrank_training.retrain.settings import Ending, Settings

# Under the 10 s after which Docker kills a container that it has asked to stop.
_GRACE_SECONDS = 8
# Short naps follow the wall clock through a suspend or a correction.
_NAP_SECONDS = 30
_DECISION_SECONDS = 600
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
    window_days: Annotated[
        float | None,
        typer.Option(
            envvar="REELRANK_WINDOW_DAYS", help="Train on the events of so many days.", show_default="all"
        ),
    ] = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="This once, accept a change that a data check has named."),
    ] = None,
    auto: Annotated[
        bool,
        typer.Option(
            "--auto", envvar="REELRANK_AUTO", help="Promote or roll back the canary by its verdict."
        ),
    ] = False,
    auto_days: Annotated[
        float,
        typer.Option(
            envvar="REELRANK_AUTO_DAYS",
            min=0,
            help="With --auto, promote a canary that has no verdict by then.",
        ),
    ] = Settings.auto_days,
    goal: Goal = Settings.goal,
    device: Device = None,
) -> None:
    """Refit on the sources and the logged events, and promote the result if it passes the gate.

    Exit codes: 0 promoted or nothing new, 1 error, 3 rejected, 4 gave way to another run or a person.
    """
    from reelrank_training.retrain.job import run_once

    check_share(share)
    if not math.isfinite(impression_wait + click_window + lock_seconds):
        raise ConfigError("--impression-wait, --click-window and --lock-seconds must be finite")
    if window_days is not None and not window_days > 0:
        raise ConfigError("--window-days must be above 0")
    if auto and share == 100:
        raise ConfigError("--auto needs a canary to judge; give it users, as with --share 20")
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if schedule is not None:
        if accept:
            raise ConfigError("--accept is for one run; leave out --schedule")
        _announce(schedule, console)
    if ignore:
        registry = Registry.at(home, models)
        registry.active()
        ignored.ignore(registry, ignore)
    settings = Settings(
        home,
        models,
        redis_url,
        share,
        keep,
        impression_wait,
        click_window,
        lock_seconds,
        window_days,
        auto,
        auto_days,
        goal,
    )
    _exit_on_signals(scheduled=schedule is not None)
    if schedule is not None:
        run_on_schedule(schedule, settings, console)
    raise typer.Exit(run_once(settings, console, accept or ()))


def _next_times(expression: str, count: int) -> list[datetime]:
    try:
        times = croniter(expression, datetime.now(UTC))
        return [times.get_next(datetime) for _ in range(count)]
    except CroniterError as error:
        raise ConfigError(
            f"--schedule {expression!r} is no cron expression that ever comes due ({error}). "
            'For 03:00 UTC every day, use "0 3 * * *"'
        ) from None


def _announce(expression: str, console: Console) -> None:
    times = ", ".join(f"{due:%Y-%m-%d %H:%M:%S}" for due in _next_times(expression, 3))
    if len(expression.split()) > 5:
        console.print(
            "warning: --schedule reads a sixth field as the seconds, while some schedulers put them first. "
            "Check the times below, or use five fields."
        )
    console.print(f"The next three runs are at {times} UTC.")


def _wait(due: float, settings: Settings, console: Console) -> None:
    """A harmful canary should not have to wait for the next run."""
    from reelrank_training.retrain.canary import decide

    decision = time.time() + _DECISION_SECONDS
    while (left := due - time.time()) > 0:
        time.sleep(min(left, _NAP_SECONDS))
        if settings.auto and time.time() > decision:
            decision = time.time() + _DECISION_SECONDS
            try:
                decide(Registry.at(settings.home, settings.models), settings, console)
            except ReelrankError as error:
                console.print(f"The canary could not be judged: {error}. The schedule goes on.")


def run_on_schedule(expression: str, settings: Settings, console: Console) -> NoReturn:
    """Each run is a process, to give its memory back. A time that comes due during a run is skipped."""
    while True:
        (due,) = _next_times(expression, 1)
        console.print(f"Next run at {due:%Y-%m-%d %H:%M:%S} UTC.")
        _wait(due.timestamp(), settings, console)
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
