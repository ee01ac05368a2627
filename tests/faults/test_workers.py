"""Several workers: one dies, all stop, and the metrics add up."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from itertools import islice

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.faults.load import PREDICT, Load, stored
from tests.harness import Server, wait_until


def logged(server, message):
    """The processes that have logged this."""
    lines = (json.loads(line) for line in server.log.splitlines(keepends=True) if line.endswith("}\n"))
    return [line["pid"] for line in lines if message in line["message"]]


def started(server, count):
    wait_until(lambda: len(logged(server, "startup complete")) == count)
    return logged(server, "startup complete")


def alone(server, path, body=None):
    """On a connection of its own, which any running worker may accept."""
    reply = httpx.request(
        "POST" if body else "GET", server.url + path, json=body, timeout=60, trust_env=False
    )
    return reply.raise_for_status()


def samples(server, name, **labels):
    families = text_string_to_metric_families(alone(server, "/metrics").text)
    every = (sample for family in families for sample in family.samples)
    return [one.value for one in every if one.name == name and labels.items() <= one.labels.items()]


def test_a_killed_worker_is_replaced_while_the_other_serves(home, redis_server):
    with Server(home, redis_url=redis_server.url, workers=2) as server:
        victim, survivor = started(server, 2)
        with Load(server.url, keep_alive=False) as load:
            load.wait_until_healthy()
            # With the supervisor paused, nothing but the survivor can answer.
            server.process.send_signal(signal.SIGSTOP)
            os.kill(victim, signal.SIGKILL)
            load.next(1)
            killed = time.monotonic()
            load.next(10)
            server.process.send_signal(signal.SIGCONT)
            started(server, 3)
        assert all(one.healthy for one in load.exchanges if one.sent > killed)
        os.kill(survivor, signal.SIGSTOP)
        assert not alone(server, "/predict", PREDICT).json()["degraded"]
        os.kill(survivor, signal.SIGCONT)
        assert load.acknowledged() <= set(stored(server))


def test_metrics_sum_over_the_workers_and_outlive_one(home, redis_server):
    with Server(home, redis_url=redis_server.url, workers=2) as server:
        first, second = started(server, 2)
        alone(server, "/healthz")

        def assert_counts(count):
            assert samples(server, "reelrank_requests_total", route="/predict", status="200") == [count]
            assert samples(server, "reelrank_request_seconds_count", route="/predict") == [count]
            assert samples(server, "reelrank_probability_count", route="/predict") == [count]
            assert samples(server, "reelrank_unknown_total", feature="item_id") == [count]
            assert samples(server, "reelrank_model_info") == samples(server, "reelrank_store_up") == [1]

        # A paused worker accepts nothing, so each takes a known share, and then a scrape.
        for paused, count in ((first, 5), (second, 10)):
            os.kill(paused, signal.SIGSTOP)
            for _ in range(5):
                alone(server, "/predict", {"user_id": "1", "item_id": "never seen"})
            assert_counts(count)
            os.kill(paused, signal.SIGCONT)
        # A worker that dies while the supervisor waits for its heartbeat is missed only after 30 s.
        assert_counts(10)
        os.kill(first, signal.SIGKILL)
        started(server, 3)
        os.kill(second, signal.SIGSTOP)
        alone(server, "/predict", {"user_id": "1", "item_id": "never seen"})
        assert_counts(11)


def refuses_connections(server):
    with suppress(ConnectionError):
        socket.create_connection(("127.0.0.1", server.port)).close()
        return False
    return True


def test_workers_give_up_the_port_when_their_supervisor_is_killed(home):
    with Server(home, workers=2) as server:
        started(server, 2)
        server.process.kill()
        wait_until(lambda: refuses_connections(server))
        wait_until(lambda: len(logged(server, "shutdown complete")) == 2)


def test_a_stderr_that_nobody_reads_costs_lines_and_no_requests(home):
    class Unread(Server):
        log = ""

        def launch(self, command, log, env):
            self.process = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, start_new_session=True)

    with Unread(home) as server, server.process.stderr as pipe:
        with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
            for _ in range(120):
                # Refused for its host name, which is the cheapest way to a line.
                connection.sendall(b"GET /model HTTP/1.1\r\nHost: other\r\n\r\n" * 100)
                replies = b""
                while replies.count(b" 403 ") < 100:
                    replies += connection.recv(2**20)
        assert len(server.top()) == 10
        (dropped,) = samples(server, "reelrank_log_lines_dropped_total")
        assert 0 < dropped < 2000
        kept = (line for line in map(json.loads, pipe) if line["message"] == "request")
        assert {line["status"] for line in islice(kept, 12_001 - int(dropped))} == {403}
        server.top()
        assert next(kept)["route"] == "/rank"


@pytest.mark.parametrize("workers", [1, 2])
def test_a_graceful_shutdown_drops_no_request(home, redis_server, workers):
    body = json.dumps(PREDICT).encode()
    with (
        Server(home, redis_url=redis_server.url, workers=workers, drain_seconds=5) as server,
        closing(HTTPConnection("127.0.0.1", server.port)) as slow,
    ):
        started(server, workers)
        slow.request("POST", "/predict", body[:5], {"Content-Length": str(len(body))})
        with Load(server.url) as load:
            load.wait_until_healthy()
            server.process.terminate()
            wait_until(lambda: len(logged(server, "Lame duck")) == workers)
            # What a load balancer sends before it learns of the stop, on old and new connections.
            load.next()
            assert httpx.post(f"{server.url}/predict", json=PREDICT, trust_env=False).is_success
        wait_until(lambda: len(logged(server, "Waiting for connections to close")) == 1)
        slow.send(body[5:])
        assert json.load(slow.getresponse())["probability"] == load.on("/predict")[0].answer
        assert server.process.wait(60) in (0, -signal.SIGTERM)
        assert refuses_connections(server)
    assert [one for one in load.exchanges if not one.healthy] == []
    assert len(logged(server, "shutdown complete")) == workers
