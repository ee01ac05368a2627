"""Load a server with wrk: the worker on one core, wrk and Redis on another."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from reelrank.bundle.tables import Tables
from reelrank.registry import Registry
from reelrank.settings import Settings
from tests.harness import Process, RedisServer, Server, environment, free_port, wait_until

SERVER_CORE, CLIENT_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


class Result(NamedTuple):
    requests: int
    seconds: float
    p50_ms: float
    p99_ms: float
    refused: int
    broken: int

    @property
    def rate(self) -> float:
        return (self.requests - self.refused) / self.seconds


def load(url: str, bodies: Sequence[dict[str, Any]], seconds: int, connections: int = 16) -> Result:
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(json.dumps(body) + "\n" for body in bodies)
        file.flush()
        script = Path(__file__).with_suffix(".lua")
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", "-s", str(script)]
        done = subprocess.run([*command, url, "--", file.name], check=True, capture_output=True, text=True)
    return Result(**json.loads(done.stdout.splitlines()[-1]))


def clean_load(url: str, bodies: Sequence[dict[str, Any]], seconds: int, connections: int = 16) -> Result:
    result = load(url, bodies, seconds, connections)
    if result.refused or result.broken:
        raise SystemExit(f"{url} failed requests, so its speed means nothing: {result}")
    return result


def metric(server: Server, name: str, **labels: str) -> float:
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def cpu_seconds(process: Process) -> float:
    """Unlike a rate, this changes little with what else the machine does."""
    fields = Path(f"/proc/{process.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def process_status(server: Server, field: str) -> float:
    """A memory figure of the worker, in MB."""
    lines = Path(f"/proc/{server.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


@contextmanager
def served(home: Path) -> Iterator[tuple[Server, RedisServer]]:
    """One worker with default settings, on a Redis of its own. No reply may have been degraded."""
    with tempfile.TemporaryDirectory() as folder:
        os.sched_setaffinity(0, {CLIENT_CORE})
        with RedisServer(folder) as redis:
            os.sched_setaffinity(0, {SERVER_CORE})
            timeout = Settings.model_fields["store_timeout"].default
            with Server(
                Path(folder, "home"), models=home / "models", redis_url=redis.url, store_timeout=timeout
            ) as server:
                os.sched_setaffinity(0, {CLIENT_CORE})
                wait_until(lambda: not redis.command("KEYS", "*lease*"), 600)
                yield server, redis
                if metric(server, "reelrank_degraded_total"):
                    raise SystemExit("some replies were degraded, so these figures mean nothing")


@contextmanager
def served_baseline(home: Path) -> Iterator[tuple[Process, str]]:
    """benchmarks.baseline and its URL, placed as `served` places a worker."""
    os.sched_setaffinity(0, {CLIENT_CORE})
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as redis, Process() as baseline:
        command = [sys.executable, "-m", "benchmarks.baseline", home, redis.url, str(port := free_port())]
        baseline.launch(["taskset", "-c", str(SERVER_CORE), *command], Path(folder, "log"), environment())
        baseline.wait_ready(lambda: "running on" in baseline.log)
        yield baseline, f"http://127.0.0.1:{port}"


def known_ids(home: Path) -> tuple[list[str], list[str]]:
    """The active version's users and items."""
    registry = Registry.at(home)
    with registry.fetched(registry.active()) as directory:
        tables = Tables(directory)
        return [user for user, _ in tables.all_users()], tables.item_column("item_id")
