"""`reelrank archive`."""

import asyncio

import typer

from reelrank.options import DEFAULT_HOME, Home, Models, RedisUrl


def archive(home: Home = DEFAULT_HOME, models: Models = None, redis_url: RedisUrl = None) -> None:
    """Move the event log into the registry, where it outlives the store. Retraining does this too."""
    from reelrank.archive.log import archive_log
    from reelrank.registry import Registry
    from reelrank.store.opening import open_store

    async def run() -> int:
        registry = Registry.at(home, models)
        # A mistyped --home would otherwise move the log to where no server looks.
        registry.active()
        async with open_store(home, redis_url) as store:
            return await archive_log(store, registry)

    typer.echo(f"Archived {asyncio.run(run()):,} entries.")
