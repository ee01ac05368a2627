"""The store can be read, but takes no writes: it is a replica, full, moving, or another deployment's."""

import asyncio
import resource
import signal
from contextlib import asynccontextmanager

import pytest
from redis.crc import key_slot

from reelrank.errors import StoreError
from reelrank.serving.worker import running
from reelrank.settings import Settings
from reelrank.store.base import IMPRESSION, Lease, Write
from reelrank.store.opening import open_store
from reelrank.store.records import Event, decode_live, digest
from tests.harness import RedisServer, Server, event, run, wait_until
from tests.topologies import SLOTS, Cluster

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


def click(number):
    entry = Event(str(number), number, "u", str(number), "click", number, request_id=str(number))
    return Write(entry, repeatable=True, outcome=("v", IMPRESSION), feeds=True)


@asynccontextmanager
async def one_address(ports):
    """Like a managed Redis's endpoint: new connections go to the last port, and open ones stay put."""
    relays = []

    async def pipe(reader, writer):
        try:
            while data := await reader.read(65536):
                writer.write(data)
        finally:
            writer.close()

    async def relay(reader, writer):
        relays.append(asyncio.current_task())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", ports[-1])
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer), return_exceptions=True)

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as endpoint:
        yield f"redis://127.0.0.1:{endpoint.sockets[0].getsockname()[1]}"
        await asyncio.gather(*relays)


async def test_writes_and_reads_follow_a_failover_behind_one_address(redis_server, tmp_path):
    ports = [redis_server.port]
    with RedisServer(tmp_path / "promoted") as promoted:
        async with one_address(ports) as url, open_store(tmp_path, url, read_timeout=10) as store:
            await asyncio.gather(
                store.read("v", [digest("u")], []), *(store.append([click(n)]) for n in range(8))
            )
            redis_server.command("REPLICAOF", "127.0.0.1", 1)
            assert "ReadOnlyError" in (await store.status([])).refusal
            await asyncio.gather(store.read("v", [digest("u")], []), *(store.outcomes() for _ in range(8)))
            ports.append(promoted.port)
            await store.status([])
            assert (await store.status([])).refusal is None
            assert await asyncio.gather(*(store.append([click(n)]) for n in range(10, 18))) == [1] * 8
            (live,) = (await store.read("v", [digest("u")], [])).live
            assert decode_live(live).history.items == [str(n) for n in range(10, 18)]


def test_health_and_metrics_show_a_store_that_takes_no_writes(home, redis_server):
    def health(condition):
        store = wait_until(
            lambda: (store := server.get("/model")["store"])["condition"] == condition and store
        )
        up = "reelrank_store_up 1.0" in server.http.get("/metrics").text
        return store["error"], up, server.get("/readyz")["degraded"]

    faults = [
        (("REPLICAOF", "127.0.0.1", 1), ("REPLICAOF", "NO", "ONE"), "ReadOnlyError"),
        (("CONFIG", "SET", "maxmemory", 1), ("CONFIG", "SET", "maxmemory", 0), "maxmemory"),
    ]
    with Server(home, redis_url=redis_server.url) as server:
        for fault, repair, cause in faults:
            redis_server.command(*fault)
            error, up, degraded = health("read-only")
            assert cause in error and not up and degraded
            redis_server.command(*repair)
            assert health("ok") == (None, True, False)
            server.send(event("1", "1"))


async def test_the_embedded_store_shows_a_full_disk_until_there_is_room(tmp_path):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    async with open_store(tmp_path, None) as store:
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
            for attempt in [store.append([click(n) for n in range(3000)]), store.tidy([], [])]:
                with pytest.raises(StoreError):
                    await attempt
                assert "disk" in (await store.status([])).refusal
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
        await store.tidy([], [])
        assert (await store.status([])).refusal is None


async def test_a_full_redis_gives_leases_and_erases(redis_server, tmp_path):
    async with open_store(tmp_path, redis_server.url) as store:
        await store.append([click(1)])
        redis_server.command("CONFIG", "SET", "maxmemory", 1)
        async with Lease(store, "retrain", 60).tried() as ours:
            assert ours
        await store.erase(digest("u"), 2)
        assert (await store.status([])).backlog == 0


async def test_a_write_during_a_slot_migration_lands_whole_or_not_at_all(tmp_path):
    slot = key_slot(digest("u")[0].encode())
    with Cluster(tmp_path, tls=False) as cluster:
        at = slot * len(cluster.masters) // SLOTS
        source, target = cluster.masters[at], cluster.masters[at - 1]
        source_id, target_id = (node.command("CLUSTER", "MYID") for node in (source, target))
        async with open_store(tmp_path, cluster.url, read_timeout=10) as store:
            landed, sent = 0, []

            async def write():
                nonlocal landed
                sent.append(click(len(sent)))
                try:
                    landed += await store.append(sent[-1:])
                except StoreError:
                    await asyncio.sleep(0)

            await write()
            target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
            source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
            for key in source.command("CLUSTER", "GETKEYSINSLOT", slot, 100):
                await write()
                source.command("MIGRATE", "127.0.0.1", target.port, key, 0, 5000, "AUTH", target.password)
            during = asyncio.create_task(write())
            await asyncio.sleep(0.1)
            for node in (target, source):
                node.command("CLUSTER", "SETSLOT", slot, "NODE", target_id)
            await during
            await write()

            assert landed >= 3
            assert len((await store.oldest_logged(1000)).entries) == landed
            assert await store.append(sent) == len(sent) - landed
            assert len(decode_live(await store.read_whole(digest("u"))).history) == len(sent)
            assert await store.outcomes() == {"v": {"shown": len(sent), IMPRESSION: len(sent)}}


async def test_a_cluster_is_found_again_by_its_configured_name(tmp_path):
    with Cluster(tmp_path / "first", tls=False) as first, Cluster(tmp_path / "second", tls=False) as second:
        ports = [first.masters[0].port]
        async with one_address(ports) as url:
            named = first.url.replace(first.url.partition("@")[2], url.removeprefix("redis://"))
            async with open_store(tmp_path, named) as store:
                await store.append([click(1)])
                ports.append(second.masters[0].port)
                first.close()
                for _ in range(100):
                    try:
                        assert (await store.status([])).backlog == 0
                        return
                    except StoreError:
                        await asyncio.sleep(0.2)
                pytest.fail("the configured name was forgotten")


async def test_a_server_stops_writing_to_a_store_that_was_taken_over(home, new_home, redis_server):
    other = new_home()
    async with running(Settings(home=home, redis_url=redis_server.url)) as worker:
        refused = run("reelrank", "serve", "--port", 0, check=False, home=other, redis_url=redis_server.url)
        assert refused.returncode and str(home) in refused.stderr and str(other) in refused.stderr
        assert "Traceback" not in refused.stderr
        run("reelrank", "archive", "--take-over", home=other, redis_url=redis_server.url)
        await worker.sync.watch()
        assert worker.sync.condition == "down"
        with pytest.raises(StoreError, match=f"{other}.* has taken this store over"):
            await worker.writer.put_user("1", {})


async def test_a_worker_stops_though_a_duty_swallows_its_cancellation(home, monkeypatch):
    swallowed = []

    async def deaf(*_):
        try:
            await asyncio.sleep(1 if swallowed else 60)
        except asyncio.CancelledError:
            if swallowed:
                raise
            swallowed.append(True)

    monkeypatch.setattr("reelrank.serving.sync.StoreSync.tidy", deaf)
    async with asyncio.timeout(30), running(Settings(home=home)):
        await asyncio.sleep(0)
    assert swallowed
