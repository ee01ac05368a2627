"""Swaps, rollbacks and canaries on a running server."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from reelrank.registry import Registry
from tests.harness import Server, event, publish_variant, wait_until

REQUEST = {"user_id": "1", "context": {"device": "tv"}, "timestamp": 4e9}


def test_twenty_swaps_under_load_fail_no_request_and_mix_no_versions(home, redis_url):
    registry = Registry.at(home)
    versions = [publish_variant(registry, shift) for shift in (-1, 1, 2)]
    done = threading.Event()
    with Server(home, redis_url=redis_url) as server, ThreadPoolExecutor(2) as pool:

        def load():
            replies = []
            while not done.wait(0.01):
                replies.append(server.rank(**REQUEST))
            return replies

        clients = [pool.submit(load) for _ in range(2)]
        try:
            for swap in range(20):
                server.wait_for_version(registry.promote(versions[swap % 3]).active)
        finally:
            done.set()
        replies = [reply for client in clients for reply in client.result()]
    assert not any(reply["degraded"] for reply in replies)
    answers = defaultdict(list)
    for reply in replies:
        answers[reply["model_version"]].append([item["probability"] for item in reply["items"]])
    # Requests that share a batch differ in the last bits; versions differ by far more.
    assert all(np.ptp(own, axis=0).max() < 1e-5 for own in answers.values())
    assert len({round(own[0][0], 3) for own in answers.values()}) == len(answers) >= 3


def test_old_versions_leave_the_process_and_redis(home, redis_server):
    registry = Registry.at(home)

    def copies():
        return {key.decode().rpartition(":")[2] for key in redis_server.command("KEYS", "*vocabulary*")}

    def open_bundles(server):
        lines = Path(f"/proc/{server.process.pid}/maps").read_text().splitlines()
        return {Path(line.split()[5]).parent.name for line in lines if ".npy" in line}

    with Server(home, redis_url=redis_server.url) as server:
        keys = redis_server.command("DBSIZE")
        for _ in range(5):
            version = registry.promote(publish_variant(registry)).active
            server.wait_for_version(version)
            server.rank(**REQUEST, explain=True)
        wait_until(lambda: copies() == {version} and redis_server.command("DBSIZE") == keys)
        assert open_bundles(server) == {version}


def test_live_state_survives_swaps_rollbacks_and_restarts(home, redis_url):
    registry = Registry.at(home)
    first = registry.active()
    with Server(home, redis_url=redis_url) as server:
        server.send(event("1", "5", rating=5))
        server.call("PUT", "/items/new", {"title": "New", "genres": ["Horror"]})
        server.call("DELETE", "/items/9")
        before = server.rank(**REQUEST, k=1000)["items"]
        assert {"new", "9"} & {item["item_id"] for item in before} == {"new"}
        server.wait_for_version(registry.promote(publish_variant(registry)).active)
        assert server.rank(**REQUEST, k=1000)["items"] == before
        registry.rollback()
        server.wait_for_version(first)
        assert server.rank(**REQUEST, k=1000)["items"] == before
    with Server(home, redis_url=redis_url) as restarted:
        assert restarted.rank(**REQUEST, k=1000)["items"] == before


def test_a_canary_gets_a_sticky_share_and_its_own_click_rate(home, redis_url):
    registry = Registry.at(home)
    active, canary = registry.active(), publish_variant(registry, 1)
    registry.promote(canary, 10)
    with Server(home, redis_url=redis_url) as server:
        replies = {f"u{n}": server.rank(user_id=f"u{n}", k=1) for n in range(400)}
        chosen = [user for user, reply in replies.items() if reply["model_version"] == canary]
        assert 12 < len(chosen) < 75
        assert {server.predict(user_id=user, item_id="1")["model_version"] for user in chosen} == {canary}

        def about(users, kind):
            return [event(user, "1", kind, request_id=replies[user]["request_id"]) for user in users]

        server.send(*about(replies, "impression"), *about(chosen[:10], "click"), *about(chosen[:10], "click"))
        rates = {one["version"]: one["click_rate"] for one in server.get("/models")["versions"]}
        assert (rates[canary]["shown"], rates[canary]["clicks"]) == (len(chosen), 10)
        assert (rates[active]["shown"], rates[active]["clicks"]) == (400 - len(chosen), 0)
        assert rates[active]["high"] < rates[canary]["low"] < rates[canary]["rate"] < rates[canary]["high"]

        registry.rollback()
        wait_until(lambda: server.rank(user_id=chosen[0])["model_version"] == active)


def test_the_interval_is_wilsons():
    from reelrank.serving.overview import click_rate

    rate = click_rate({"shown": 100, "impression": 100, "click": 10})
    assert (rate.low, rate.high) == pytest.approx((0.0552, 0.1744), abs=1e-4)
    assert click_rate({"shown": 5, "click": 5}) is None
