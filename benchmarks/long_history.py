"""What a ranking costs for a user with a very long history, over a usual user's.

    python -m benchmarks.long_history HOME [--events N]

HOME is copied, not changed. CPU time is that of the server and of Redis.
"""

import argparse
import random
import shutil
import tempfile
from pathlib import Path

from benchmarks.load import known_ids
from benchmarks.store import cpu_seconds
from tests.harness import RedisServer, Server, event

ROUNDS, REQUESTS = 5, 150


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("--events", type=int, default=100_000)
    options, rng = parser.parse_args(), random.Random(0)
    users, items = known_ids(options.home)
    chosen = {
        "half the catalogue, again and again": lambda n: items[n % (len(items) // 2)],
        "another item each time": lambda n: items[n] if n < len(items) // 2 else f"gone-{n}",
    }
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder, "redis")) as redis:
        home = Path(folder, "home")
        shutil.copytree(
            options.home / "models", home / "models", ignore=shutil.ignore_patterns("deployment.json")
        )
        with Server(home, redis_url=redis.url, access_log=False) as server:
            for user, item in chosen.items():
                for start in range(0, options.events, 1000):
                    server.send(*(event(user, item(n)) for n in range(start, start + 1000)))
            seconds = dict.fromkeys(["usual", *chosen], 0.0)
            for _ in range(ROUNDS):
                for name in seconds:
                    before = cpu_seconds(server, redis)
                    for _ in range(REQUESTS):
                        server.rank(user_id=rng.choice(users) if name == "usual" else name)
                    seconds[name] += cpu_seconds(server, redis) - before
    print("| User | CPU ms per /rank | Ratio |\n| --- | --- | --- |")
    for name, total in seconds.items():
        print(f"| {name} | {1000 * total / (ROUNDS * REQUESTS):.2f} | {total / seconds['usual']:.1f} |")


if __name__ == "__main__":
    main()
