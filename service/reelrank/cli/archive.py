"""`reelrank archive`."""

import asyncio
import math
from typing import Annotated

import typer

from reelrank.errors import ConfigError
from reelrank.options import DEFAULT_HOME, Home, Models, RedisUrl, TakeOver


def archive(
    home: Home = DEFAULT_HOME,
    models: Models = None,
    redis_url: RedisUrl = None,
    keep_days: Annotated[
        float | None,
        typer.Option(
            envvar="REELRANK_KEEP_DAYS",
            min=0,
            help="Delete the events that were archived more days ago than this. Users keep their histories.",
        ),
    ] = None,
    skip_damaged: Annotated[
        bool,
        typer.Option(
            "--skip-damaged",
            envvar="REELRANK_SKIP_DAMAGED",
            help="Check every file of the archive, and go on without those that cannot be read.",
        ),
    ] = False,
    take_over: TakeOver = False,
) -> None:
    """Move the event log into the registry, where it outlives the store. Retraining does this too."""
    from reelrank.archive import log
    from reelrank.archive.ownership import claim_store
    from reelrank.registry import Registry
    from reelrank.results.summaries import summarise
    from reelrank.store.opening import open_store

    if keep_days is not None and not math.isfinite(keep_days):
        raise ConfigError("--keep-days must be finite")

    async def run() -> None:
        registry = Registry.at(home, models)
        # A mistyped --home would otherwise move the log to where no server looks.
        registry.active()
        async with open_store(home, redis_url) as store:
            await claim_store(store, registry, take_over=take_over)
            for name in await log.set_aside_damaged(store, registry) if skip_damaged else ():
                typer.echo(f"Went on without {name}. What is left of it is in damaged/.")
            typer.echo(f"Archived {await log.archive_log(store, registry):,} entries.")
            # Before any are deleted, or those would never be counted.
            await asyncio.to_thread(summarise, registry)
            if keep_days is not None:
                deleted = await log.delete_old(store, registry, keep_days)
                typer.echo(
                    f"Deleted {deleted:,} of the archive's files, for being over {keep_days:g} days old."
                )

    asyncio.run(run())
