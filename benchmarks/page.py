"""What a page of five shelves costs the server, over one /rank.

    python -m benchmarks.page HOME [--for-each genres]

HOME is copied, not changed. CPU time is that of the server and of Redis.
"""

import argparse
import random
import shutil
import tempfile
from pathlib import Path

from benchmarks.load import known_ids
from benchmarks.store import cpu_seconds
from tests.harness import RedisServer, Server

ROUNDS, REQUESTS = 5, 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("--for-each", default="genres", help="An item feature that the model has.")
    options, rng = parser.parse_args(), random.Random(0)
    users, _ = known_ids(options.home)
    by_value = {"for_each": options.for_each, "count": 3}
    requests = {
        "One /rank": ("/rank", {}),
        "Five plain shelves": ("/page", {"shelves": [{}] * 5}),
        "For you, trending, three values": ("/page", {"shelves": [{}, {"order_by": "trending"}, by_value]}),
        'Five of "because you liked"': ("/page", {"shelves": [{"for_each": "history", "count": 5}]}),
    }
    seconds = dict.fromkeys(requests, 0.0)
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder, "redis")) as redis:
        home = Path(folder, "home")
        shutil.copytree(
            options.home / "models", home / "models", ignore=shutil.ignore_patterns("deployment.json")
        )
        with Server(home, redis_url=redis.url, access_log=False) as server:
            # The first round only warms the caches.
            for turn in range(1 + ROUNDS):
                for name, (path, body) in requests.items():
                    before = cpu_seconds(server, redis)
                    for _ in range(REQUESTS):
                        server.call("POST", path, body | {"user_id": rng.choice(users)})
                    seconds[name] += (cpu_seconds(server, redis) - before) * bool(turn)
    print("| Request | CPU ms | Ratio |\n| --- | --- | --- |")
    for name, total in seconds.items():
        print(f"| {name} | {1000 * total / (ROUNDS * REQUESTS):.2f} | {total / seconds['One /rank']:.1f} |")


if __name__ == "__main__":
    main()
