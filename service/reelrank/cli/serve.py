"""`reelrank serve`."""

import os
from typing import Annotated, Literal

import typer

from reelrank.options import Home, Models, RedisUrl, TakeOver
from reelrank.settings import Settings, read

_DEFAULT = Settings.model_construct()


def _flag(setting: str) -> object:
    return typer.Option(
        f"--{setting.replace('_', '-')}",
        envvar=f"REELRANK_{setting.upper()}",
        help=Settings.model_fields[setting].description,
    )


def serve(
    context: typer.Context,
    home: Home = _DEFAULT.home,
    models: Models = None,
    redis_url: RedisUrl = None,
    host: Annotated[str, _flag("host")] = _DEFAULT.host,
    port: Annotated[int, _flag("port")] = _DEFAULT.port,
    workers: Annotated[int, _flag("workers")] = _DEFAULT.workers,
    provider: Annotated[Literal["auto", "cpu", "cuda"], _flag("provider")] = _DEFAULT.provider,
    allow_no_keys: Annotated[bool, _flag("allow_no_keys")] = False,
    take_over: TakeOver = False,
) -> None:
    """Serve the active version, and follow the registry's changes."""
    from reelrank.api import server

    for name, value in context.params.items():
        if value is not None:
            os.environ[f"REELRANK_{name.upper()}"] = str(value)
    server.serve(read(Settings))
