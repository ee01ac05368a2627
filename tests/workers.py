"""A worker inside the test's own process, for tests that look at more than HTTP shows."""

import asyncio

from reelrank.api.requests import EventReport
from reelrank.errors import NotFoundError
from reelrank.serving.worker import running
from reelrank.settings import Settings


def serving(home, redis_url):
    return running(Settings(home=home, redis_url=redis_url, store_timeout=10))


async def send(worker, events, **options):
    return await worker.writer.record([EventReport(**one) for one in events], **options)


async def until(condition):
    """The limit only ends a hang."""
    async with asyncio.timeout(120):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def settled(*workers):
    """Wait until each has noticed what happened to the store, and has dealt with it."""
    for worker in workers:
        await worker.sync.watch()
    await until(lambda: all(worker.sync.condition == "ok" for worker in workers))


async def items_of(worker, user_id):
    """None for a user of whom nothing is known."""
    try:
        return [past.item_id for past in (await worker.reader.user(user_id)).history]
    except NotFoundError:
        return None
