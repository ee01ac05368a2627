"""A simulation of the whole loop: each day, rank for those who visit, post their events, and retrain.

    python -m benchmarks.closed_loop [--days 20] [--users 400] [--seed 0] [--plot FILE]

Three servers start from the same fit and meet the same users: one is retrained every night, one never is,
and one shows what is trending. Each hears only what happened on its own lists.
"""

import argparse
import io
import shutil
import signal
import tempfile
from collections import defaultdict
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from reelrank.registry import Registry
from reelrank_training.cli import app
from tests.harness import Server, event
from tests.synthetic import DAY, START, write_csv

TOP, FACTORS, TOPICS = 10, 6, 8
FIRST_ITEMS, DAILY_ITEMS, DAYS_BEFORE = 200, 8, 4
# The daily chances that a user asks for a list, and that they find an item without one.
VISITS, FINDS = 0.5, 0.3
# The correlation of a user's taste with yesterday's.
CONSTANCY = 0.985
# The chance that each place is looked at.
ATTENTION = 1 / np.sqrt(np.arange(1, TOP + 1))
# What each adds to its requests. None explores, since those draws take no seed.
SYSTEMS = {"retrained": {}, "never retrained": {}, "trending": {"order_by": "trending"}}
# A short fit, for the benchmark's own sake.
CONFIG = "[model]\nepochs = 6\nprior_weight = 0.5\nhistory_length = 16\nfactors = 8\ntaste_factors = 15\n"


class Day(NamedTuple):
    # What the users would like of their lists, as a share of the best lists that they could have had.
    utility: float
    # The share of the catalogue on anyone's list.
    coverage: float


class World:
    """Tastes and items are hidden vectors. All that a system is told of an item is its topic."""

    def __init__(self, users: int, days: int, seed: int) -> None:
        self.rng = rng = np.random.default_rng(seed)
        items = FIRST_ITEMS + DAILY_ITEMS * days
        self.topics = rng.integers(TOPICS, size=items)
        vectors = rng.normal(size=(TOPICS, FACTORS))[self.topics] + rng.normal(size=(items, FACTORS))
        self.vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        self.quality, self.tastes = rng.normal(0, 0.7, items), rng.normal(size=(users, FACTORS))
        self.items, self.now = FIRST_ITEMS, START

    def next_day(self, new_items: int) -> range:
        drift = np.sqrt(1 - CONSTANCY**2) * self.rng.normal(size=self.tastes.shape)
        self.tastes = CONSTANCY * self.tastes + drift
        self.items, self.now = self.items + new_items, self.now + DAY
        return range(self.items - new_items, self.items)

    def appeal(self, had: np.ndarray) -> np.ndarray:
        """By user and item, the chance of a click once it is looked at. Nobody takes an item twice."""
        return (expit(2 * self.tastes @ self.vectors.T + self.quality - 3.5) * ~had)[:, : self.items]

    def found_unaided(self, had: np.ndarray, rng: np.random.Generator) -> list[int]:
        """An item for each user."""
        return [int(rng.choice(self.items, p=own / own.sum())) for own in self.appeal(had)]


def train(*arguments: object) -> int:
    """Run `reelrank-train` in this process, which spares importing PyTorch every night."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with redirect_stdout(io.StringIO()):
            return app(list(map(str, arguments)), standalone_mode=False) or 0
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def first_fit(world: World, folder: Path) -> np.ndarray:
    """On what users found unaided before the launch. Return who has had what."""
    had, rows = np.zeros((len(world.tastes), len(world.topics)), bool), []
    for _ in range(DAYS_BEFORE):
        world.next_day(0)
        for user, item in enumerate(world.found_unaided(had, world.rng)):
            had[user, item] = True
            rows.append({"user_id": user, "item_id": item, "timestamp": int(world.now) + user})
    items = [{"item_id": item, "topic": f"t{world.topics[item]}"} for item in range(world.items)]
    (folder / "config.toml").write_text(CONFIG)
    files = [write_csv(folder / "log.csv", rows), "--items", write_csv(folder / "items.csv", items)]
    train("fit", *files, "--config", folder / "config.toml", "--home", folder / "first")
    return had


def launch(world: World, server: Server, items: range, had: np.ndarray) -> None:
    """The keenest user takes each at once. That dates it by the simulation's clock and not the server's."""
    for item, user in zip(items, world.appeal(had)[:, items].argmax(0), strict=True):
        server.call("PUT", f"/items/{item}", {"topic": f"t{world.topics[item]}"})
        server.send(event(str(user), str(item), timestamp=world.now))
        had[user, item] = True


def serve_a_day(world: World, server: Server, request: dict, had: np.ndarray, seed: int) -> Day:
    rng, appeal = np.random.default_rng(seed), world.appeal(had)
    gained, offered, events = 0.0, set(), []
    visitors = np.flatnonzero(rng.random(len(appeal)) < VISITS)
    for user in visitors.tolist():
        own, moment = appeal[user], world.now + 60 + user
        reply = server.rank(user_id=str(user), k=TOP, timestamp=moment, **request)
        items = [int(item["item_id"]) for item in reply["items"]]
        gained += own[items] @ ATTENTION
        offered.update(items)
        clicks = rng.random(TOP) < own[items] * ATTENTION
        had[user, items] |= clicks
        for place, (item, clicked) in enumerate(zip(items, clicks, strict=True), 1):
            about = {"timestamp": moment, "request_id": reply["request_id"], "position": place}
            kinds = ["impression", "click"][: 1 + clicked]
            events += [event(str(user), str(item), kind, **about) for kind in kinds]
    for user, item in enumerate(world.found_unaided(had, rng)):
        if rng.random() < FINDS:
            had[user, item] = True
            events.append(event(str(user), str(item), timestamp=world.now + 3600 + user))
    server.send(*events)
    best = (np.sort(appeal[visitors])[:, ::-1][:, :TOP] @ ATTENTION).sum()
    return Day(gained / best, len(offered) / world.items)


def simulate(folder: Path, days: int, users: int, seed: int = 0, report=print) -> dict[str, list[Day]]:
    world, results = World(users, days, seed), defaultdict(list)
    had_before = first_fit(world, folder)
    had = {name: had_before.copy() for name in SYSTEMS}
    with ExitStack() as stack:
        homes = {name: shutil.copytree(folder / "first", folder / name) for name in SYSTEMS}
        servers = {name: stack.enter_context(Server(home)) for name, home in homes.items()}
        for day in range(1, days + 1):
            new_items = world.next_day(DAILY_ITEMS)
            for name, server in servers.items():
                launch(world, server, new_items, had[name])
                results[name].append(serve_a_day(world, server, SYSTEMS[name], had[name], 1000 * seed + day))
            figures = (
                f"{name} {own[-1].utility:.3f} ({own[-1].coverage:.0%})" for name, own in results.items()
            )
            code = (
                train("retrain", "--home", homes["retrained"], "--impression-wait", 0) if day < days else None
            )
            servers["retrained"].wait_for_version(Registry.at(homes["retrained"]).active())
            report(f"Day {day}: {', '.join(figures)}." + " The night's version was rejected." * bool(code))
    return results


def plot(results: dict[str, list[Day]], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    titles = {
        "utility": "True utility, as a share of the best possible",
        "coverage": "Share of the catalogue shown",
    }
    for panel, (name, title) in zip(panels, titles.items(), strict=True):
        for system, days in results.items():
            panel.plot(
                range(1, len(days) + 1), [getattr(day, name) for day in days], marker=".", label=system
            )
        panel.set(title=title, xlabel="Simulated day", ylim=(0, 1), xticks=range(0, len(days) + 1, 5))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag, default in (("--days", 20), ("--users", 400), ("--seed", 0)):
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = simulate(Path(folder), options.days, options.users, options.seed)
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
