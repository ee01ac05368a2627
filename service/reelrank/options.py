"""Command-line options, and the way of ending, that both scripts share."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from reelrank.errors import ReelrankError

DEFAULT_HOME = Path(".reelrank")

Home = Annotated[
    Path, typer.Option("--home", envvar="REELRANK_HOME", help="Holds the registry and the embedded store.")
]
Models = Annotated[
    str | None,
    typer.Option("--models", envvar="REELRANK_MODELS", help="Folder or s3:// URL of the registry."),
]
RedisUrl = Annotated[
    str | None,
    typer.Option(
        "--redis-url", envvar="REELRANK_REDIS_URL", help="Use Redis in place of the embedded store."
    ),
]
TakeOver = Annotated[
    bool,
    typer.Option(
        "--take-over", envvar="REELRANK_TAKE_OVER", help="Use this store even if it is another deployment's."
    ),
]
Goal = Annotated[
    str,
    typer.Option(
        "--goal",
        envvar="REELRANK_GOAL",
        help="What gives an experiment's verdict: a type of event, TYPE.value, or `positive` for any like.",
    ),
]

DEVICE_VARIABLE = "REELRANK_DEVICE"


def _for_this_run(device: str | None) -> str | None:
    """The device is the machine's business and no part of the recipe. Child processes inherit it."""
    if device:
        os.environ[DEVICE_VARIABLE] = device
    return device


Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None,
    typer.Option(
        "--device",
        envvar=DEVICE_VARIABLE,
        callback=_for_this_run,
        help="Where to train.",
        show_default="the config's, or auto",
    ),
]


def run(app: typer.Typer) -> None:
    """Run a script, printing the errors that a user can act on without a traceback."""
    # A title that the terminal cannot show must not end a fit.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except ReelrankError as error:
        sys.exit(f"error: {error}")
