"""The time that the results of a year take beside those of a month, on a generated archive.

python -m benchmarks.results HOME [--events-per-day 10000]

HOME needs a fitted model, and is copied.
"""

import argparse
import shutil
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.archive.contents import file_name
from reelrank.archive.parquet import to_entries, widened, write_table
from reelrank.registry import Registry
from reelrank.results.replies import ResultsQuery
from reelrank.results.report import report
from reelrank.results.summaries import summarise
from reelrank.store.batches import log_line

DAY = 24 * 3600


def day_of_events(start: float, count: int, rng: np.random.Generator) -> pa.Table:
    """Impressions and clicks name their list. One event in a hundred is an order, which does not."""
    kinds = rng.choice(["impression", "click", "purchase"], count, p=[0.94, 0.05, 0.01])
    times, is_order = start + np.sort(rng.uniform(0, DAY, count)), kinds == "purchase"
    ids = {
        "event_id": rng.integers(2**62, size=count),
        "user_id": rng.integers(count // 10, size=count),
        "item_id": rng.zipf(1.2, count) % 10_000,
    }
    columns = {"kind": pa.repeat("event", count), "type": kinds, "timestamp": times, "received_at": times}
    columns |= {"request_id": pc.if_else(is_order, None, "v.1"), "value": pc.if_else(is_order, 20.0, None)}
    return widened(pa.table(columns | {name: pa.array(one).cast(pa.string()) for name, one in ids.items()}))


def seconds(work, *arguments) -> float:
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("--events-per-day", type=int, default=10_000)
    options, rng, now = parser.parse_args(), np.random.default_rng(0), time.time()
    with tempfile.TemporaryDirectory() as folder:
        registry = Registry.at(shutil.copytree(options.home, Path(folder, "home")))
        for start in now - DAY * np.arange(366, 1, -1):
            table = day_of_events(start, options.events_per_day, rng)
            write_table(registry, file_name(int((start + DAY) * 1e9)), table)
        print(f"Summing a year's archive: {seconds(summarise, registry):.1f} s")
        newest = day_of_events(now - DAY, options.events_per_day, rng)
        log = b"".join(log_line(entry) for entries in to_entries(newest) for entry in entries)
        today = datetime.now(UTC).date()
        for days in (30, 365):
            asked = ResultsQuery(today - timedelta(days - 1), today)
            spent = min(seconds(report, registry, log, asked) for _ in range(5))
            print(f"{days} days, with a day's events in the log: {spent:.3f} s")


if __name__ == "__main__":
    main()
