"""What was acknowledged stays, exactly once."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from reelrank.registry import Registry
from tests.archives import archived
from tests.harness import Server, event, run, wait_until


def batch(number):
    return [event(f"w{part}", f"item-{number}", event_id=f"{number}-{part}") for part in range(5)]


def test_killing_the_server_during_writes_loses_and_doubles_nothing(home, redis_url):
    numbers, acknowledged, sent = iter(range(10**6)), [], []

    def write_until_dead(server):
        with suppress(httpx.TransportError):
            for number in numbers:
                sent.append(number)
                server.send(*batch(number))
                acknowledged.append(number)

    for round_ in (1, 2):
        with Server(home, redis_url=redis_url) as server, ThreadPoolExecutor(4) as pool:
            writers = [pool.submit(write_until_dead, server) for _ in range(4)]
            wait_until(lambda goal=40 * round_: len(acknowledged) >= goal)
            server.kill()
            for writer in writers:
                writer.result()

    with Server(home, redis_url=redis_url) as server:
        assert server.send(*(one for number in acknowledged for one in batch(number)))["accepted"] == 0
        server.send(*(one for number in sent for one in batch(number)))
        for part in range(5):
            history = [entry["item_id"] for entry in server.get(f"/users/w{part}")["history"]]
            assert sorted(history) == sorted(f"item-{number}" for number in sent)
    run("reelrank", "archive", home=home, redis_url=redis_url)
    logged = [entry.event_id for entry in archived(Registry.at(home))]
    assert sorted(logged) == sorted(one["event_id"] for number in sent for one in batch(number))


def test_the_archive_carries_live_state_from_the_embedded_store_to_redis(home, redis_server):
    def state(server):
        return server.get("/users/1"), server.rank(user_id="1", k=1000, timestamp=4e9)["items"]

    with Server(home) as server:
        server.send(event("1", "5", rating=2, context={"device": "tv"}), event("1", "6"), event("2", "5"))
        server.call("PUT", "/users/1", {"age": 33})
        server.call("PUT", "/items/new", {"title": "New", "genres": ["Horror"]})
        server.call("DELETE", "/items/9")
        run("reelrank", "archive", home=home)
        server.call("DELETE", "/users/2")
        before = state(server)
    with Server(home, redis_url=redis_server.url) as server:
        assert state(server) == before
        assert server.http.get("/users/2").status_code == 404
