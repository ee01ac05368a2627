"""Taking events, archiving them and refilling a store: today beside the first release, in one run.

    python -m benchmarks.store [--events N] [--traffic shop|clicks] [--embedded] [--batch N] [--today-only]

A shop sends ten impressions and a click per ranking, each with both ids. Clicks come alone and without ids.
CPU time is that of the server or the command, and of Redis.
"""

import argparse
import json
import os
import random
import resource
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

from benchmarks.side_by_side import Figures, compare
from reelrank.registry import Registry
from tests.harness import Process, RedisServer, Server, event, run, wait_until

EVENTS_PER_USER, ITEMS = 50, 5000


def traffic(kind: str, count: int, version: str) -> Iterator[dict[str, str]]:
    rng = random.Random(0)

    def unique() -> str:
        return str(uuid.UUID(int=rng.getrandbits(128)))

    while True:
        user, items = f"user-{rng.randrange(count // EVENTS_PER_USER)}", rng.sample(range(ITEMS), 10)
        if kind == "clicks":
            yield event(user, str(items[0]))
            continue
        request_id = f"{version}.{rng.getrandbits(80):020x}"
        for item, kind_of_event in [*((item, "impression") for item in items), (items[0], "click")]:
            yield event(user, str(item), kind_of_event, event_id=unique(), request_id=request_id)


def cpu_seconds(*processes: Process | None) -> float:
    """Of these, and of the children that have ended."""
    stats = (Path(f"/proc/{one.process.pid}/stat").read_text().split() for one in processes if one)
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(int(stat[13]) + int(stat[14]) for stat in stats) / os.sysconf("SC_CLK_TCK") + sum(ended[:2])


@contextmanager
def timed(figures: Figures, name: str, *processes: Process | None) -> Iterator[None]:
    cpu, wall = cpu_seconds(*processes), time.perf_counter()
    yield
    figures[f"{name}, s"] = time.perf_counter() - wall
    figures[f"{name}, CPU s"] = cpu_seconds(*processes) - cpu


def used_memory(redis: RedisServer | None) -> int:
    return redis.command("INFO", "memory")["used_memory"] if redis else 0


def measure(home: Path, options: argparse.Namespace) -> Figures:
    figures: Figures = {}
    events = traffic(options.traffic, options.events, Registry.at(home).active())
    batches = range(options.events // options.batch)
    bodies = [json.dumps({"events": list(islice(events, options.batch))}) for _ in batches]
    with ExitStack() as stack:
        redis = None if options.embedded else stack.enter_context(RedisServer(home.parent / "redis"))
        settings = {"redis_url": redis and redis.url, "access_log": False}
        with Server(home, **settings) as server:
            before = used_memory(redis)
            with timed(figures, "POST /events", server, redis):
                for body in bodies:
                    server.http.post("/events", content=body).raise_for_status()
        with timed(figures, "reelrank archive", redis):
            said = run("reelrank", "archive", home=home, **settings).stdout
        assert f"Archived {len(bodies) * options.batch:,} " in said, said
        if redis:
            figures["Left in Redis, bytes per event"] = (used_memory(redis) - before) / options.events
            server = stack.enter_context(Server(home, **settings))
        # The embedded store cannot be emptied under a server, so its figure includes the server's start.
        with timed(figures, "Refill", *([server, redis] if redis else [])):
            if redis:
                redis.command("FLUSHALL", "ASYNC")
            else:
                for file in home.glob("store.sqlite*"):
                    file.unlink()
                server = stack.enter_context(Server(home, **settings))
            wait_until(lambda: not server.rank(user_id="user-1", k=1)["degraded"] or time.sleep(0.1), 600)
            if not redis:
                server.kill()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--traffic", choices=["shop", "clicks"], default="shop")
    parser.add_argument("--batch", type=int, default=1000)
    parser.add_argument("--embedded", action="store_true")
    parser.add_argument("--today-only", action="store_true")
    options = parser.parse_args()
    compare(lambda home: measure(home, options), options.today_only)


if __name__ == "__main__":
    main()
