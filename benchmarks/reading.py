"""How long one log takes to load from CSV, from Parquet and from PostgreSQL.

    python -m benchmarks.reading [--rows 10000000]

It starts a PostgreSQL server of its own. That server's CPU time is not counted.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources
from tests.postgresql import Database, running_database


def write_log(folder: str, database: Database, rows: int) -> None:
    rng = np.random.default_rng(0)
    spans = {
        "user_id": (0, 10**5),
        "item_id": (0, 60_000),
        "rating": (1, 6),
        "timestamp": (10**9, 16 * 10**8),
    }
    log = pa.table({name: rng.integers(*span, rows) for name, span in spans.items()})
    pyarrow.csv.write_csv(log, f"{folder}/log.csv")
    pq.write_table(log, f"{folder}/log.parquet")
    with database.connect() as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("log", log)
        cursor.execute("VACUUM log")


def measured_load(location: str) -> tuple[float, float, float]:
    began, began_cpu = time.monotonic(), time.process_time()
    load(Sources(location))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return time.monotonic() - began, time.process_time() - began_cpu, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    # A new process for each step, so that its peak memory is its own.
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, running_database() as database, pool:
        pool.submit(write_log, folder, database, rows).result()
        print(f"| Source | Seconds | CPU seconds | Peak memory, GB |\n|{' --- |' * 4}")
        sources = {"CSV": f"{folder}/log.csv", "Parquet": f"{folder}/log.parquet"}
        for name, location in (sources | {"PostgreSQL": database.url("log", "admin")}).items():
            seconds, cpu, peak = pool.submit(measured_load, location).result()
            print(f"| {name} | {seconds:.1f} | {cpu:.1f} | {peak:.1f} |", flush=True)


if __name__ == "__main__":
    main()
