"""Serving at 10x steps of the catalogue and of the users, on generated logs.

    python -m benchmarks.scale SMALL_HOME FOLDER [--only items|users|swaps]

SMALL_HOME is the yardstick. The logs and their models are made in FOLDER, and reused if already there.
"""

import argparse
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.generated import write_log
from benchmarks.load import clean_load, known_ids, process_status, served
from benchmarks.serving import rank_bodies
from reelrank.engine.engine import Engine
from reelrank.engine.ranking import RankOptions, rank
from reelrank.registry import Registry
from tests.harness import SCRIPTS, environment, publish_variant, wait_until

STEPS = (10_000, 100_000, 1_000_000)
SMALL_CATALOGUE = 1682
RECALL_USERS = 100
RECALL_CASES = (
    RankOptions(),
    RankOptions(filter={"genre": "genre-3"}),
    RankOptions(filter={"year": {"min": 1980}}),
    RankOptions(order_by="probability"),
)


def fitted(folder: Path, rows: int, users: int, items: int) -> Path:
    place = folder / f"{users}-users-{items}-items"
    if not Registry.at(place / "home").state().active:
        # One pass of the click model: its quality is not what is measured here.
        arguments = [*write_log(place, rows, users, items), "--config", str(place / "config.toml")]
        (place / "config.toml").write_text("[model]\nepochs = 1\n")
        subprocess.run(
            [SCRIPTS / "reelrank-train", *arguments],
            env=environment(home=place / "home"),
            check=True,
            stdout=subprocess.DEVNULL,
        )
    return place / "home"


def recalls(home: Path) -> list[float]:
    """Per case, the share of exhaustive scoring's top ten that the served top ten holds."""
    registry = Registry.at(home)
    with registry.fetched(registry.active()) as directory:
        engine = Engine(directory)
    users = random.Random(0).sample(known_ids(home)[0], RECALL_USERS)

    def recall(user: str, options: RankOptions) -> float:
        found, exact = (
            {
                item.item_id
                for item in rank(
                    engine, engine.stored_context(user), replace(options, exhaustive=whole)
                ).items
            }
            for whole in (False, True)
        )
        return len(found & exact) / len(exact)

    return [float(np.mean([recall(user, options) for user in users])) for options in RECALL_CASES]


def catalogue_speed(home: Path, seconds: int) -> tuple[float, str]:
    bodies = rank_bodies(*known_ids(home), None)
    with served(home) as (server, _):
        clean_load(f"{server.url}/rank", bodies, 2)
        results = [clean_load(f"{server.url}/rank", bodies, seconds) for _ in range(3)]
        median = sorted(results, key=lambda result: result.rate)[1]
        memory = process_status(server, "VmRSS")
    return median.rate, f"{median.rate:,.0f} | {median.p50_ms:.1f} | {median.p99_ms:.1f} | {memory:,.0f}"


def items(small: Path, folder: Path, seconds: int) -> None:
    homes = {size: fitted(folder, 200_000 + 2 * size, 4000 + size // 25, size) for size in STEPS}
    print(
        "| Items | Requests/s | p50 ms | p99 ms | Worker MB | Cost "
        "| Recall@10 | 5% filter | 60% filter | By probability |"
    )
    yardstick, cells = catalogue_speed(small, seconds)
    print(f"| {len(known_ids(small)[1]):,} | {cells} | 1x | | | | |", flush=True)
    for size, home in homes.items():
        rate, cells = catalogue_speed(home, seconds)
        found = " | ".join(f"{recall:.3f}" for recall in recalls(home))
        print(f"| {size:,} | {cells} | {yardstick / rate:.1f}x | {found} |", flush=True)


def users(_: Path, folder: Path, seconds: int) -> None:
    homes = {count: fitted(folder, 3 * count, count, SMALL_CATALOGUE) for count in STEPS}
    print("| Users | Requests/s | Peak worker MB | Redis bytes per user |")
    for count, home in homes.items():
        bodies = rank_bodies(*known_ids(home), None, 200_000)
        with served(home) as (server, redis):
            result = clean_load(f"{server.url}/rank", bodies, 3 * seconds)
            memory = redis.command("INFO")
            stored = (memory["used_memory"] - memory["used_memory_startup"]) / count
            print(
                f"| {count:,} | {result.rate:,.0f} | {process_status(server, 'VmHWM'):.0f} | {stored:.0f} |",
                flush=True,
            )


def swaps(small: Path, _: Path, seconds: int) -> None:
    print("| Swaps | Worker MB | Redis MB |")
    with tempfile.TemporaryDirectory() as folder:
        home = Path(shutil.copytree(small, Path(folder, "home")))
        registry, bodies = Registry.at(home), rank_bodies(*known_ids(home), None)
        with served(home) as (server, redis):
            for swap in range(1, 51):
                server.wait_for_version(registry.promote(publish_variant(registry)).active)
                clean_load(f"{server.url}/rank", bodies, 1)
                if swap in (1, 10, 30, 50):
                    wait_until(lambda: len(redis.command("KEYS", "*vocabulary*")) == 1)
                    stored = redis.command("INFO")["used_memory"] / 1e6
                    print(f"| {swap} | {process_status(server, 'VmRSS'):.0f} | {stored:.1f} |", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (items, users, swaps)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("small_home", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--seconds", type=int, default=4)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.small_home.absolute(), arguments.folder.absolute(), arguments.seconds)


if __name__ == "__main__":
    main()
