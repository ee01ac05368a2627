"""What rules and a feed that touches every item cost a server, and how fast the export is.

    python -m benchmarks.shop HOME [--only rules|export]

For the rules, HOME must be fitted on a log of benchmarks.generated, as benchmarks.scale fits them.
Costs are the worker's CPU time for each request, which changes little with what else the machine does.
"""

import argparse
import json
import random
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.load import clean_load, cpu_seconds, known_ids, process_status, served
from benchmarks.serving import Bodies, rank_bodies
from tests.harness import Server, run

BATCH = 1000
# Linux numbers a process's CPU clock after its id.
PROCESS_CPU_CLOCK = 2
PAUSE_SECONDS, IDLE_SHARE = 4, 0.03
FEATURE_RULES = {
    "filter": {"year": {"min": 1965}},
    "boost": [{"filter": {"genre": ["genre-3", "genre-4"]}, "by": 2}],
    "max_per": {"genre": 3},
}
ATTRIBUTE_RULES = {
    "filter": {"in_stock": True},
    "boost": [{"filter": {"margin": {"min": 0.9}}, "by": 2}],
    "max_per": {"brand": 2},
}


def cost(server: Server, bodies: Bodies, seconds: int, connections: int = 16) -> float:
    """In microseconds."""
    before = cpu_seconds(server)
    requests = clean_load(f"{server.url}/rank", bodies, seconds, connections).requests
    return 1e6 * (cpu_seconds(server) - before) / requests


def feed(items: list[str]) -> Iterator[str]:
    """Bodies that change a feature that the model reads, and three attributes, of every item."""
    rng = random.Random(0)
    for start in range(0, len(items), BATCH):
        entries = [
            {
                "item_id": item,
                "year": rng.randrange(1950, 2027),
                "attributes": {
                    "in_stock": rng.random() < 0.8,
                    "margin": rng.random(),
                    "brand": f"brand-{rng.randrange(50)}",
                },
            }
            for item in items[start : start + BATCH]
        ]
        yield json.dumps({"items": entries})


def send(server: Server, bodies: list[str]) -> None:
    for body in bodies:
        server.http.patch("/items", content=body).raise_for_status()


def timed(server: Server, body: dict[str, object]) -> list[float]:
    """Milliseconds until the reply: by the clock, and of the worker's CPU time on whatever it did."""
    clocks = time.CLOCK_MONOTONIC, ~server.process.pid << 3 | PROCESS_CPU_CLOCK
    started = [time.clock_gettime(clock) for clock in clocks]
    server.rank(**body)
    spans = [1000 * (time.clock_gettime(clock) - start) for clock, start in zip(clocks, started, strict=True)]
    time.sleep(0.01)
    return spans


def wait_until_idle(server: Server) -> None:
    """A worker goes on with a feed's changes in the background, which would count as the requests' time."""
    used = 0.0
    while (now := cpu_seconds(server)) > used + IDLE_SHARE * PAUSE_SECONDS:
        used = now
        time.sleep(PAUSE_SECONDS)


def rules(home: Path, seconds: int, rounds: int) -> None:
    users, items = known_ids(home)
    plain = rank_bodies(users, items, None)
    with served(home) as (server, _), served(home) as (fed, _), ThreadPoolExecutor(1) as pool:
        calm, bodies = [timed(fed, body) for body in plain[:300]], list(feed(items))
        started, used, memory = time.monotonic(), cpu_seconds(fed), process_status(fed, "VmRSS")
        feeding, busy = pool.submit(send, fed, bodies), []
        while not feeding.done():
            busy.append(timed(fed, random.choice(plain)))
        feeding.result()
        print(
            f"The feed of {len(items):,} items took {time.monotonic() - started:.0f} s, "
            f"{cpu_seconds(fed) - used:.0f} s of CPU and {process_status(fed, 'VmRSS') - memory:.0f} MB."
        )
        for name, times in (("Before it", calm), ("During it", busy)):
            by_clock, by_cpu = np.percentile(times, [50, 99, 100], axis=0).round(1).T
            print(f"{name}: p50, p99 and slowest in ms: {by_clock}, and in the worker's CPU time {by_cpu}")
        wait_until_idle(fed)
        cases = {
            "as fitted | none": (server, {}),
            "as fitted | on features": (server, FEATURE_RULES),
            "after the feed | none": (fed, {}),
            "after the feed | on features": (fed, FEATURE_RULES),
            "after the feed | on attributes": (fed, ATTRIBUTE_RULES),
        }
        runs = [
            [cost(one, [body | fields for body in plain], seconds) for one, fields in cases.values()]
            for _ in range(rounds)
        ]
        print("| Catalogue | Rules | CPU us | Cost |")
        for name, found in zip(cases, medians := np.median(runs, axis=0), strict=True):
            print(f"| {name} | {found:.0f} | {found / medians[0]:.2f}x |")


def export(home: Path, seconds: int, rounds: int) -> None:
    users, items = known_ids(home)
    bodies = rank_bodies(users, items, None, 20_000)

    with served(home) as (server, redis), tempfile.TemporaryDirectory() as folder:

        def seconds_for(listed: list[str]) -> float:
            Path(folder, "users").write_text("\n".join(listed))
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            place = {"home": server.home, "models": home / "models", "redis_url": redis.url}
            run("reelrank", "export", Path(folder, "out.parquet"), "--users", Path(folder, "users"), **place)
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

        print("| Way | Users per CPU second |")
        for connections in (1, 16):
            each = median(cost(server, bodies, seconds, connections) for _ in range(rounds))
            print(f"| /rank, {connections} at a time | {1e6 / each:,.0f} |")
        start = median(seconds_for(users[:1]) for _ in range(rounds))
        whole = median(seconds_for(users) for _ in range(rounds))
        print(f"| export, after {start:.1f} s to start | {len(users) / (whole - start):,.0f} |")


def main() -> None:
    parts = {part.__name__: part for part in (rules, export)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.home.absolute(), arguments.seconds, arguments.rounds)


if __name__ == "__main__":
    main()
