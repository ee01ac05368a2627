"""How often an experiment's verdict is wrong, and how often it finds a real lift, on simulated traffic.

python -m benchmarks.experiments [--runs 200] [--users 20000] [--looks 50]
"""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reelrank.experiments.counters import BUCKETS
from reelrank.experiments.lift import Lift, lift


class Case(NamedTuple):
    share: float = 0.5
    gain: float = 0
    # Whether impressions are reported, and whether each click has a value.
    per_item: bool = True
    money: bool = False
    # What one user of the treatment adds at the start.
    flood: float = 0


EQUAL = [Case(), Case(share=0.1), Case(share=0.1, money=True), Case(share=0.1, per_item=False)]


def looks(case: Case, users: int, count: int, seed: int) -> Iterator[Lift]:
    """Users differ widely in how often they come and how readily they click. They come 3 times on average."""
    rng = np.random.default_rng(seed)
    activity, appetite = rng.lognormal(0, 1.2, users), rng.beta(2, 30, users)
    side = (rng.random(users) < case.share).astype(int)
    cells, bounds = side * BUCKETS + rng.integers(BUCKETS, size=users), activity.cumsum()
    amounts, shown = np.zeros((2, 2, BUCKETS))
    amounts[1, 0] = case.flood
    split = np.outer([1 - case.share, case.share], np.ones(BUCKETS))
    for _ in range(count):
        here = bounds.searchsorted(rng.uniform(0, bounds[-1], 3 * users // count))
        clicks = rng.binomial(10, appetite[here] * (1 + case.gain * side[here]))
        earned = clicks * rng.lognormal(3, 1, len(here)) if case.money else clicks
        np.add.at(amounts.reshape(-1), cells[here], earned)
        np.add.at(shown.reshape(-1), cells[here], 10)
        yield lift(amounts, shown if case.per_item else split)


def first_verdicts(case: Case, runs: int, users: int, count: int) -> list[str | None]:
    """What someone would conclude who stops at the first verdict."""
    return [
        next((one.verdict for one in looks(case, users, count, seed) if one.verdict != "too early"), None)
        for seed in range(runs)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--runs", 200), ("--users", 20_000), ("--looks", 50)):
        parser.add_argument(flag, type=int, default=default)
    options = parser.parse_args()
    lifts = [Case(gain=0.05), Case(gain=0.1), Case(gain=0.2), Case(share=0.1, gain=-0.2)]
    holdout = Case(share=0.95, per_item=False, money=True)
    for case in [*EQUAL, holdout, *lifts, Case(share=0.1, flood=1e6), Case(share=0.1, gain=-0.2, flood=1e6)]:
        found = first_verdicts(case, options.runs, options.users, options.looks)
        shares = (f"{verdict} {found.count(verdict) / len(found):.1%}" for verdict in ("better", "worse"))
        print(case, *shares, flush=True)


if __name__ == "__main__":
    main()
