"""A default fit's time and peak memory as the log grows, and a step's cost as the vocabulary does.

    python -m benchmarks.training_scale [--rows 100000 1000000 10000000] [--threads N] [--only fits|steps]

The logs are generated, with a user per 100 rows and 60,000 items at ten million rows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.generated import TOPICS, write_log
from reelrank.registry import Registry
from tests.harness import SCRIPTS, environment

ROWS_PER_USER = 100
STEP_USERS = (10_000, 100_000, 1_000_000)
STEP_ROWS, STEP_ITEMS, STEP_BATCH, STEPS = 2_000_000, 6000, 1024, 40


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def measured_fit(arguments: Sequence[object], home: Path, threads: int = 1) -> Cost:
    command = [str(part) for part in (SCRIPTS / "reelrank-train", *arguments)]
    began = time.monotonic()
    env = environment(home=home) | {"OMP_NUM_THREADS": str(threads)}
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"this failed: {' '.join(command)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.monotonic() - began, usage.ru_utime + usage.ru_stime, peak)


def _generated(folder: Path, rows: int, users: int, items: int) -> list[str]:
    # In a process of its own, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(write_log, folder, rows, users, items).result()


def fits(folder: Path, sizes: Sequence[int], threads: int) -> None:
    print("| Rows | Users | Items | Seconds | CPU seconds | Peak memory, GB | Validation AUC |")
    print(f"|{' --- |' * 7}")
    for rows in sizes:
        users, items = max(rows // ROWS_PER_USER, 1), max(round(60_000 * (rows / 1e7) ** 0.5), TOPICS)
        place = folder / f"{rows}-rows"
        cost = measured_fit(_generated(place, rows, users, items), place / "home", threads)
        registry = Registry.at(place / "home")
        auc = registry.manifest(registry.active()).metrics["model"]["auc"]
        print(
            f"| {rows:,} | {users:,} | {items:,} | {cost.seconds:,.0f} | {cost.cpu_seconds:,.0f}"
            f" | {cost.peak_bytes / 1e9:.2f} | {auc:.3f} |",
            flush=True,
        )


def steps(folder: Path) -> None:
    """Only the number of users changes, so that a batch touches about as many rows in every case."""
    import torch

    from reelrank_training.data.load import load
    from reelrank_training.data.sources import Sources
    from reelrank_training.encoding.corpus import encode_dataset
    from reelrank_training.encoding.split import Split
    from reelrank_training.models.ensemble import ModelOptions
    from reelrank_training.train.click_learner import ClickLearner
    from reelrank_training.train.process_group import ProcessGroup

    torch.set_num_threads(1)
    print(f"| Users | Embedding rows | CPU ms per step of {STEP_BATCH:,} rows |\n|{' --- |' * 3}")
    for users in STEP_USERS:
        _, log, _, items = _generated(folder / f"{users}-users", STEP_ROWS, users, STEP_ITEMS)
        options, rng = ModelOptions(), np.random.default_rng(0)
        corpus = encode_dataset(load(Sources(log, items)), options.history_length, seed=0)
        split = Split.latest(corpus, 0.001, rng)
        learner = ClickLearner(corpus, split, options, rng, ProcessGroup(torch.device("cpu")))
        times = []
        for batch in rng.choice(split.train, (STEPS, STEP_BATCH)):
            began = time.thread_time()
            learner.step(batch, rate=0.01)
            times.append(time.thread_time() - began)
        print(f"| {users:,} | {len(learner.model.table.own):,} | {1000 * np.median(times):.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000, 10_000_000])
    parser.add_argument("--threads", type=int, default=1, help="for the fits")
    parser.add_argument("--only", choices=["fits", "steps"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.only != "steps":
            fits(Path(folder), options.rows, options.threads)
            print()
        if options.only != "fits":
            steps(Path(folder))


if __name__ == "__main__":
    main()
