"""Share an export's users among processes, and write their rows in order."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AsyncExitStack, aclosing
from functools import cache
from itertools import chain, islice
from multiprocessing.connection import wait
from typing import NamedTuple

import pyarrow as pa

from reelrank.archive.log import archive_log, archived_user_ids
from reelrank.errors import UnavailableError
from reelrank.export.files import SCHEMA
from reelrank.export.lists import Job, Lists, Part, Place, likeliest, opened

_PART_USERS, _PART_ROWS = 1024, 50_000


class Users(NamedTuple):
    ids: Iterable[str]
    total: int


class Totals(NamedTuple):
    rows: int
    unknown: int
    erased: int


async def every_user(lists: Lists) -> Users:
    """The store keeps users by digest, so the ids of those who came after the fit are the archive's."""
    await archive_log(lists.store, lists.registry)
    tables = lists.deployment.active.tables
    others = (engine.tables.user_ids() for engine in lists.deployment.engines[1:])
    named = chain(*others, archived_user_ids(lists.registry))
    newcomers = sorted({user_id for user_id in named if tables.packed_user(user_id) is None})
    return Users(chain(tables.user_ids(), newcomers), tables.user_count() + len(newcomers))


def _end_with_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        wait([parent.sentinel])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@cache
def _own_lists(place: Place) -> tuple[asyncio.AbstractEventLoop, Lists, AsyncExitStack]:
    """They stay open until the process ends."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    return loop, loop.run_until_complete(stack.enter_async_context(opened(place))), stack


def _part_in_worker(place: Place, job: Job, user_ids: list[str]) -> Part:
    loop, lists, _ = _own_lists(place)
    return loop.run_until_complete(lists.part(job, user_ids))


def _chunks(ids: Iterable[str], size: int) -> Iterator[list[str]]:
    remaining = iter(ids)
    while chunk := list(islice(remaining, size)):
        yield chunk


async def _parts(
    place: Place, lists: Lists, job: Job, users: Users, workers: int
) -> AsyncGenerator[Part, None]:
    chunks = _chunks(users.ids, min(_PART_USERS, _PART_ROWS // job.options.k + 1, users.total // workers + 1))
    if workers == 1:
        for chunk in chunks:
            yield await lists.part(job, chunk)
            # Lets a signal through.
            await asyncio.sleep(0)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _end_with_parent)
    started = (asyncio.wrap_future(pool.submit(_part_in_worker, place, job, chunk)) for chunk in chunks)
    pending = deque(islice(started, 2 * workers))
    try:
        while pending:
            yield await pending.popleft()
            pending.extend(islice(started, 1))
    except BrokenProcessPool:
        raise UnavailableError(
            "a worker was killed, perhaps for lack of memory. Try fewer --workers"
        ) from None
    finally:
        for future in pending:
            future.cancel()
        pool.shutdown(cancel_futures=True)


async def export(
    place: Place,
    lists: Lists,
    job: Job,
    users: Users,
    workers: int,
    write: Callable[[pa.Table], None],
    advance: Callable[[int], None],
) -> Totals:
    rows = unknown = erased = 0
    audience = SCHEMA.empty_table()
    async with aclosing(_parts(place, lists, job, users, workers)) as parts:
        async for part in parts:
            if part.versions != [engine.version for engine in lists.deployment.engines]:
                raise UnavailableError("another version was promoted as the export began. Run it again")
            if job.audience is None:
                write(part.rows)
                rows += len(part.rows)
            else:
                audience = pa.concat_tables([audience, part.rows])
                if len(audience) > 2 * job.options.k:
                    audience = likeliest(audience, job.options.k)
            unknown, erased = unknown + part.unknown, erased + part.erased
            advance(part.asked)
    audience = likeliest(audience, job.options.k)
    write(audience)
    return Totals(rows + len(audience), unknown, erased)
