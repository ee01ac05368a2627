"""Redis is killed, frozen or emptied while requests keep coming."""

import signal
import time

import pytest

from tests.faults.load import PREDICT, RANK, READS, Load, assert_right_or_degraded, stored
from tests.harness import RedisServer, Server, event, run, wait_until

WITHDRAWN, ERASED = "9", "2"
DURABLE = ("--appendonly", "yes")


def change_things(server):
    """Live state that the bundle lacks, so that an answer made without the store is another answer."""
    before = server.predict(**PREDICT)["probability"]
    server.send(*(event("1", str(item), rating=1) for item in range(20, 30)))
    server.call("DELETE", f"/items/{WITHDRAWN}")
    server.call("PUT", "/items/new", {"title": "New", "genres": ["Horror"]})
    assert server.predict(**PREDICT)["probability"] != before


def ranked(exchange):
    return {item["item_id"] for item in exchange.answer}


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_reads_degrade_writes_are_refused_and_recovery_needs_no_restart(home, tmp_path, fault):
    with RedisServer(tmp_path, *DURABLE) as redis, Server(home, redis_url=redis.url) as server:
        assert WITHDRAWN in server.top(**RANK)
        change_things(server)
        with Load(server.url) as load:
            load.wait_until_healthy()
            redis.signal(fault)
            wait_until(lambda: server.get("/model")["store"]["condition"] == "down")
            during = load.next()
            refusals = [
                server.http.put("/items/1", json={"title": "Changed"}),
                server.http.delete("/items/1"),
                server.http.put("/users/3", json={"age": 30}),
                server.http.delete("/users/3"),
            ]
            assert server.get("/readyz")["degraded"]
            assert "reelrank_store_up 0.0" in server.http.get("/metrics").text
            if fault == signal.SIGKILL:
                redis.kill()
                redis.start()
            else:
                redis.signal(signal.SIGCONT)
            load.wait_until_healthy()
        history = stored(server)
    assert all(one.degraded for one in during if one.path in READS)
    assert {one.status for one in during if one.path == "/events"} == {503}
    assert {(reply.status_code, reply.headers["Retry-After"]) for reply in refusals} == {(503, "1")}
    assert all(ranked(one) & {WITHDRAWN, "new"} == {"new"} for one in load.on("/rank"))
    assert_right_or_degraded(load)
    assert load.acknowledged() <= set(history)
    assert len(history) == len(set(history))


@pytest.mark.parametrize("fault", ["flushed", "back empty"])
def test_an_emptied_redis_is_refilled_from_the_bundle_and_the_archive(home, redis_server, fault):
    def marks():
        return {key for key in redis_server.command("KEYS", "*") if b"vocabulary" in key or b"trained" in key}

    with Server(home, redis_url=redis_server.url) as server:
        change_things(server)
        server.send(event(ERASED, "7"))
        run("reelrank", "archive", home=home, redis_url=redis_server.url)
        server.call("DELETE", f"/users/{ERASED}")
        copy = marks()
        with Load(server.url) as load:
            load.wait_until_healthy()
            if fault == "flushed":
                redis_server.command("FLUSHALL")
            else:
                redis_server.kill()
                redis_server.start()
            emptied = time.monotonic()
            load.wait_until_healthy()
        wait_until(lambda: marks() == copy)
        assert load.acknowledged(since=emptied) <= set(stored(server))
        assert server.http.get(f"/users/{ERASED}").status_code == 404
    assert_right_or_degraded(load)
    # This one remembers nothing, so its answer comes from the refilled Redis alone.
    with Server(home, redis_url=redis_server.url) as newcomer:
        assert newcomer.rank(**RANK)["items"] == load.on("/rank")[0].answer


def test_a_refill_that_cannot_read_the_archive_leaves_replies_degraded(home, redis_server):
    with Server(home, redis_url=redis_server.url) as server:
        change_things(server)
        run("reelrank", "archive", home=home, redis_url=redis_server.url)
        (file,) = (home / "models/snapshot").glob("events-*.parquet")
        whole = file.read_bytes()
        with Load(server.url) as load:
            load.wait_until_healthy()
            file.write_bytes(whole[:100])
            redis_server.command("FLUSHALL")
            wait_until(lambda: f"{file.name} is corrupt" in server.log)
            assert f"{file.name} is corrupt" in server.get("/model")["store"]["error"]
            assert all(one.degraded for one in load.next() if one.path in READS)
            file.write_bytes(whole)
            load.wait_until_healthy()
    assert_right_or_degraded(load)


def test_a_missing_registry_does_not_pass_for_an_empty_archive(home, redis_server):
    with Server(home, redis_url=redis_server.url) as server:
        change_things(server)
        run("reelrank", "archive", home=home, redis_url=redis_server.url)
        with Load(server.url) as load:
            load.wait_until_healthy()
            (home / "models").rename(home / "unmounted")
            assert server.http.delete(f"/users/{ERASED}").status_code == 503
            redis_server.command("FLUSHALL")
            wait_until(lambda: "mend failed: the registry" in server.log)
            assert all(one.degraded for one in load.next() if one.path in READS)
            (home / "unmounted").rename(home / "models")
            load.wait_until_healthy()
    assert_right_or_degraded(load)


def test_a_full_redis_refuses_writes_and_can_be_read_and_archived(home, redis_server):
    with Server(home, redis_url=redis_server.url) as server, Load(server.url) as load:
        load.wait_until_healthy()
        redis_server.command("CONFIG", "SET", "maxmemory", 1)
        during = load.next(10)
        assert "Archived 0 " not in run("reelrank", "archive", home=home, redis_url=redis_server.url).stdout
        redis_server.command("CONFIG", "SET", "maxmemory", 0)
        load.wait_until_healthy()
        assert load.acknowledged() <= set(stored(server))
    assert all(one.healthy for one in during if one.path in READS)
    assert all(one.status == 503 and "memory" in str(one.reply) for one in during if one.path == "/events")
