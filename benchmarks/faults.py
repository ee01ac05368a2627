"""How long faults are felt: each is caused under load, on one worker with default settings.

    python -m benchmarks.faults HOME [--events N]

HOME is copied, not changed. Exits with 1 if a target is missed. Use an idle machine.
"""

import argparse
import random
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.load import known_ids
from reelrank.registry import Registry
from reelrank.settings import Settings
from tests.faults.load import RANK, READS, Load, assert_right_or_degraded
from tests.harness import RedisServer, Server, event, publish_variant, run, wait_until
from tests.topologies import PATIENCE_MS, SentinelGroup

OUTAGE_SECONDS = 5
FAULTS = {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP}


class Figure(NamedTuple):
    name: str
    seconds: float
    target: float | None = None


@contextmanager
def loaded(home: Path, redis_url: str) -> Iterator[tuple[Server, Load]]:
    timeout = Settings.model_fields["store_timeout"].default
    with (
        Server(home, redis_url=redis_url, store_timeout=timeout) as server,
        Load(server.url, rank={**RANK, "k": 10}) as load,
    ):
        load.wait_until_healthy()
        yield server, load


def slowest_read(load: Load, since: float) -> float:
    return max(one.seconds for one in load.on(*READS) if one.sent + one.seconds > since)


def recovery(load: Load, since: float) -> float:
    """Seconds until the end of the last reply that was degraded or refused."""
    load.wait_until_healthy()
    return max([since, *(one.sent + one.seconds for one in load.exchanges if not one.healthy)]) - since


def outages(home: Path) -> Iterator[Figure]:
    for name, fault in FAULTS.items():
        redis = RedisServer(home.parent / name, "--appendonly", "yes")
        with redis, loaded(home, redis.url) as (_, load):
            failed = time.monotonic()
            redis.signal(fault)
            time.sleep(OUTAGE_SECONDS)
            if fault == signal.SIGKILL:
                redis.start()
            else:
                redis.signal(signal.SIGCONT)
            back = recovery(load, time.monotonic())
        assert_right_or_degraded(load)
        yield Figure(f"Redis {name}: slowest /predict or /rank", slowest_read(load, failed), 0.25)
        yield Figure(f"Redis {name}: healthy after its return", back)


def failovers(home: Path) -> Iterator[Figure]:
    for name, fault in FAULTS.items():
        with SentinelGroup(home.parent / f"sentinel-{name}", tls=False, patience_ms=PATIENCE_MS) as group:
            group.wait_for_quorum()
            with loaded(home, group.url) as (_, load):
                failed = time.monotonic()
                group.masters[0].signal(fault)
                wait_until(lambda: group.replica.is_master)
                back = recovery(load, failed)
        assert_right_or_degraded(load)
        yield Figure(f"Sentinel's master {name}: slowest read", slowest_read(load, failed), 0.25)
        yield Figure(f"Sentinel's master {name}: healthy, given up after {PATIENCE_MS} ms", back)


def swap(home: Path) -> Iterator[Figure]:
    registry = Registry.at(home)
    version = publish_variant(registry)
    with RedisServer(home.parent / "swap") as redis, loaded(home, redis.url) as (server, load):
        registry.promote(version)
        promoted = time.monotonic()
        server.wait_for_version(version)
        yield Figure("Promotion: the new version serves", time.monotonic() - promoted, 5)
        load.next()
    assert all(one.healthy for one in load.exchanges if one.sent > promoted)
    yield Figure("Promotion: slowest read", slowest_read(load, promoted))


def refill(home: Path, events: int) -> Iterator[Figure]:
    (users, items), rng = known_ids(home), random.Random(0)
    with RedisServer(home.parent / "refill") as redis:
        with Server(home, redis_url=redis.url) as server:
            for _ in range(events // 1000):
                server.send(*(event(rng.choice(users), rng.choice(items)) for _ in range(1000)))
        run("reelrank", "archive", home=home, redis_url=redis.url)
        with loaded(home, redis.url) as (_, load):
            emptied = time.monotonic()
            redis.command("FLUSHALL")
            back = recovery(load, emptied)
    assert_right_or_degraded(load)
    yield Figure(f"Redis flushed: refilled, with {events:,} archived events", back, 10)
    yield Figure("Redis flushed: slowest read", slowest_read(load, emptied), 0.25)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("--events", type=int, default=100_000)
    arguments = parser.parse_args()
    missed = False
    print("| Fault | Measured, ms | Target, ms |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        home = shutil.copytree(arguments.home / "models", Path(folder, "home/models")).parent
        for figures in (outages(home), failovers(home), swap(home), refill(home, arguments.events)):
            for name, seconds, target in figures:
                missed |= bool(target and seconds > target)
                print(f"| {name} | {seconds * 1000:,.0f} | {f'{target * 1000:,.0f}' if target else ''} |")
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main()
