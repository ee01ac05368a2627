"""`reelrank export`."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from reelrank.errors import ConfigError, NotFoundError
from reelrank.options import DEFAULT_HOME, Home, Models, RedisUrl

if TYPE_CHECKING:
    from reelrank.engine.ranking import RankOptions
    from reelrank.export.lists import Lists

_AUDIENCE = 1000
_LOG_SECONDS = 10


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and a line now and then in a log."""
    from rich.console import Console
    from rich.progress import Progress

    console, logged_at = Console(stderr=True), time.monotonic()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(f"Ranking for {total:,} users", total=total)

        def advance(count: int) -> None:
            nonlocal logged_at
            bar.advance(task, count)
            if not console.is_terminal and (time.monotonic() > logged_at + _LOG_SECONDS or bar.finished):
                logged_at = time.monotonic()
                typer.echo(f"{bar.tasks[0].completed:,.0f} of {total:,} users", err=True)

        yield advance


def _asked(lists: "Lists", scenario: str | None) -> tuple["RankOptions", list[str]]:
    """The scenario's options, and its `fields`."""
    from reelrank import scenarios
    from reelrank.api.requests import ScenarioBody
    from reelrank.engine.ranking import RankOptions, rank

    if scenario is None:
        return RankOptions(), []
    stored = scenarios.parse(lists.registry.read(scenarios.FILE)).scenarios
    if scenario not in stored:
        raise NotFoundError(scenarios.missing(stored))
    saved, engine = ScenarioBody.saved(stored[scenario]), lists.deployment.active
    if saved.for_each:
        raise ConfigError(f"the scenario {scenario} has `for_each`, and an export has one list for each user")
    options = saved.options()
    for one in rank(engine, engine.stored_context(None), options).unmatched:
        typer.echo(f"warning: no item has the value {one.value!r} of the scenario's {one.rule}", err=True)
    return options, saved.fields or []


def export(
    out: Annotated[Path, typer.Argument(help="A .csv or .parquet file.", dir_okay=False)],
    k: Annotated[
        int | None,
        typer.Option(
            "--k",
            min=1,
            help=f"Items per user (the scenario's, or 10), or users in an audience ({_AUDIENCE}).",
        ),
    ] = None,
    users: Annotated[
        Path | None, typer.Option(help="Only these users: an id a line, or a table with a column user_id.")
    ] = None,
    scenario: Annotated[str | None, typer.Option(help="Rank by this stored scenario.")] = None,
    fields: Annotated[
        str | None,
        typer.Option(help="Features or attributes to add as columns, with commas between (the scenario's)."),
    ] = None,
    audience: Annotated[
        str | None, typer.Option(metavar="ITEM", help="List the users most likely to choose this item.")
    ] = None,
    workers: Annotated[int, typer.Option(min=1, help="Processes; give each a core.")] = 1,
    home: Home = DEFAULT_HOME,
    models: Models = None,
    redis_url: RedisUrl = None,
) -> None:
    """Write every user's top items, or an item's audience. It needs no running server."""
    # Before NumPy is loaded, here and in the workers. Its threads would only get in each other's way.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    from reelrank.export import files, job
    from reelrank.export.columns import ItemColumns
    from reelrank.export.lists import Job, Place, opened

    place, named = Place(home, models, redis_url), files.read_user_ids(users) if users else None
    if named == []:
        raise ConfigError(f"{users} lists no users")

    async def run() -> job.Totals:
        async with opened(place) as lists:
            options, names = _asked(lists, scenario)
            names = [name.strip() for name in fields.split(",") if name.strip()] if fields else names
            columns = ItemColumns([engine.catalogue for engine in lists.deployment.engines], names)
            if audience is not None and lists.deployment.active.catalogue.offered(audience) is None:
                raise NotFoundError("--audience: no such item, or it is withdrawn")
            options = replace(options, k=k or (options.k if audience is None else _AUDIENCE))
            with files.writing(out, columns.schema) as write:
                chosen = job.Users(named, len(named)) if named else await job.every_user(lists)
                with _progress(chosen.total) as advance:
                    work = Job(options, audience, bool(named))
                    return await job.export(
                        place, lists, work, chosen, workers, lambda rows: write(columns.added(rows)), advance
                    )

    # A scheduler's stop then also removes the draft.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    totals = asyncio.run(run())
    if named and totals.unknown:
        typer.echo(
            f"warning: {totals.unknown:,} of the users are unknown, and count as new visitors", err=True
        )
    erased = f" Erased users left out: {totals.erased:,}." if totals.erased else ""
    typer.echo(f"Wrote {totals.rows:,} rows to {out}.{erased}")
