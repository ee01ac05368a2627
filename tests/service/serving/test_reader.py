"""What a request costs the store, and how a worker sheds load."""

import asyncio
import signal
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from reelrank.api.requests import PredictRequest, RankRequest
from reelrank.errors import OverloadError, StoreError
from reelrank.serving import reader as reading
from reelrank.serving.worker import running
from reelrank.settings import Settings
from reelrank.store.redis_link import Link
from reelrank.store.redis_scripts import READ_USERS
from tests.harness import Server

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def round_trips(monkeypatch):
    """The pipelines sent to the real Redis for requests."""
    sent, send = [], Link.read

    async def watched(self, commands):
        if commands[0][0] == "HMGET" or commands[0][1] == READ_USERS:
            sent.append(commands)
        return await send(self, commands)

    monkeypatch.setattr(Link, "read", watched)
    return sent


def ranking(worker, **fields):
    request = RankRequest(**fields)
    return worker.reader.rank(request, request.options())


async def test_a_warm_request_is_one_round_trip_which_concurrent_ones_share(home, redis_server, round_trips):
    async with running(Settings(home=home, redis_url=redis_server.url, store_timeout=10)) as worker:
        asked = {"user_id": "1", "context": {"device": "tv"}}
        await ranking(worker, **asked)
        assert "vocabulary" in round_trips[-1][0][1]
        round_trips.clear()
        await ranking(worker, **asked)
        await worker.reader.predict(PredictRequest(**asked, item_id="1"))
        assert len(round_trips) == 2
        await asyncio.gather(*(ranking(worker, **asked) for _ in range(16)))
        assert len(round_trips) == 3


async def test_the_kept_connection_outlasts_a_cut_and_passes_on_no_late_reply(redis_server):
    redis_server.command("MSET", "first", 1, "second", 2)
    link = Link(redis_server.url, read_timeout=1)
    await link.probe([("PING",)])
    redis_server.command("CLIENT", "KILL", "TYPE", "normal")
    assert await link.read([("MGET", "first")]) == [[b"1"]]

    await link.probe([("PING",)])
    redis_server.signal(signal.SIGSTOP)
    with pytest.raises(StoreError, match="within 1000 ms"):
        await link.read([("MGET", "first")])
    redis_server.signal(signal.SIGCONT)
    for _ in range(3):
        await link.probe([("PING",)])
        assert await link.read([("MGET", "second")]) == [[b"2"]]
    await link.close()


async def test_users_and_vocabulary_come_from_redis(home, redis_server, monkeypatch):
    async with running(Settings(home=home, redis_url=redis_server.url, store_timeout=10)) as worker:
        tables = worker.versions.deployment.active.tables
        monkeypatch.setattr(tables, "packed_user", None)
        monkeypatch.setattr(tables, "rows", None)
        answer = await ranking(worker, user_id="1", context={"device": "tv"})
        assert (answer.result.unknown, answer.degraded) == ([], False)


async def test_large_requests_neither_block_small_ones_nor_queue_without_end(home, monkeypatch):
    release, task = threading.Event(), reading.RANK

    def held(engine, jobs, rows):
        assert not jobs[0][1].candidates or release.wait(60)
        return task.score(engine, jobs, rows)

    monkeypatch.setattr(reading, "RANK", task._replace(score=held))
    large = [str(n) for n in range(10_000)]
    async with running(Settings(home=home, max_heavy=2)) as worker:
        waiting = [asyncio.create_task(ranking(worker, candidates=large)) for _ in range(2)]
        await asyncio.sleep(0)
        assert len((await ranking(worker, user_id="1")).result.items) == 10
        with pytest.raises(OverloadError):
            await ranking(worker, candidates=large)
        release.set()
        assert [len(answer.result.items) for answer in await asyncio.gather(*waiting)] == [10, 10]


def test_overload_is_a_503_and_probes_still_answer(home, redis_server):
    with (
        Server(home, redis_url=redis_server.url, max_in_flight=1, store_timeout=60) as server,
        ThreadPoolExecutor(2) as pool,
    ):
        # While Redis is paused, one request keeps the only place.
        redis_server.signal(signal.SIGSTOP)
        both = [pool.submit(server.http.post, "/rank", json={"user_id": "1"}) for _ in range(2)]
        refused = next(as_completed(both)).result()
        assert server.get("/healthz") == {"status": "ok"}
        redis_server.signal(signal.SIGCONT)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert sorted(reply.result().status_code for reply in both) == [200, 503]
