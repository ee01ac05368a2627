"""What a search costs, on a generated catalogue with descriptions.

    python -m benchmarks.search served FOLDER     beside a plain /rank, in the worker's CPU time
    python -m benchmarks.search alone FOLDER --items 1000000     the matching, without a fit

Queries are encoded by the real model. The items' vectors are random, since encoding them takes hours.
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import described
from benchmarks.generated import GENRES, write_log
from benchmarks.load import clean_load, cpu_seconds, known_ids, process_status, served
from benchmarks.serving import rank_bodies
from reelrank.bundle import checksums
from reelrank.features.schema import Feature
from reelrank.registry import Registry
from reelrank.search import field_weights
from reelrank.search.build import write_search
from reelrank.search.documents import Item, fields_of
from reelrank.search.hub import fetch
from reelrank.search.item_search import ItemSearch
from reelrank.search.meanings import write_vectors
from tests.harness import run

MODEL, QUERIES, ROUNDS = "Xenova/all-MiniLM-L6-v2", 1000, 3
FEATURES = [Feature("genre", "item", "categorical"), Feature("description", "item", "text")]


def add_encoder(bundle: Path, items: int) -> None:
    length = len(fetch(MODEL, bundle).item(""))
    write_vectors(bundle, np.random.default_rng(0).integers(-127, 127, (items, length), np.int8), [0] * items)
    (bundle / field_weights.FILE).unlink(missing_ok=True)


def homes(folder: Path, titles: list[str], descriptions: list[str]) -> dict[str, Path]:
    found = {"no": folder / "plain", "yes": folder / "encoder"}
    if not found["yes"].exists():
        arguments = write_log(folder, 20_000, 500, len(titles))
        table = (
            pq.read_table(folder / "items.parquet")
            .drop_columns("title")
            .append_column("title", pa.array(titles))
        )
        pq.write_table(table.append_column("description", pa.array(descriptions)), folder / "items.parquet")
        (folder / "config.toml").write_text("[model]\nepochs = 1\n")
        run("reelrank-train", *arguments, "--config", folder / "config.toml", home=found["no"], timeout=None)
        shutil.copytree(found["no"], found["yes"])
        add_encoder(
            bundle := found["yes"] / "models/versions" / Registry.at(found["yes"]).active(), len(titles)
        )
        checksums.seal(bundle)
    return found


def beside_a_ranking(folder: Path, titles: list[str], descriptions: list[str]) -> None:
    print("| Encoder | /rank, us | Search, us | Ratio | Similar, us | Worker MB |")
    for name, home in homes(folder, titles, descriptions).items():
        users, items = known_ids(home)
        plain = rank_bodies(users, items, None, QUERIES)
        queries = described.queries(titles, descriptions, QUERIES)
        kinds = [
            plain,
            [body | {"query": query} for body, query in zip(plain, queries, strict=True)],
            [{"similar_to": [item]} for item in items[:: len(items) // QUERIES]],
        ]
        costs = np.zeros((ROUNDS, len(kinds)))
        with served(home) as (server, _):
            for turn, kind in np.ndindex(costs.shape):
                before = cpu_seconds(server)
                requests = clean_load(f"{server.url}/rank", kinds[kind], 3, connections=1).requests
                costs[turn, kind] = 1e6 * (cpu_seconds(server) - before) / requests
            (rank, search, similar), memory = np.median(costs, axis=0), process_status(server, "VmRSS")
        print(
            f"| {name} | {rank:.0f} | {search:.0f} | {search / rank:.1f}x | {similar:.0f} | {memory:.0f} |",
            flush=True,
        )


def _resident_mb() -> dict[str, float]:
    lines = (line.split() for line in Path("/proc/self/status").read_text().splitlines())
    return {line[0]: int(line[1]) * 1024 / 1e6 for line in lines if line[0] in ("RssAnon:", "RssFile:")}


def alone(folder: Path, titles: list[str], descriptions: list[str]) -> None:
    items = [
        Item(title, {"genre": f"genre-{at % GENRES}", "description": text})
        for at, (title, text) in enumerate(zip(titles, descriptions, strict=True))
    ]
    began, allowed = time.process_time(), np.ones(len(items), bool)
    write_search(folder, fields_of(FEATURES), items)
    print(f"Indexed in {time.process_time() - began:.0f} s.")
    print("| Encoder | Search, ms | Own MB | Mapped MB | Files, MB |")
    for name in ("no", "yes"):
        if name == "yes":
            add_encoder(folder, len(items))
        before = _resident_mb()
        search, began = ItemSearch(folder, FEATURES, len(items), items.__getitem__), time.process_time()
        for query in described.queries(titles, descriptions, QUERIES):
            search.matches(query).best(48, allowed)
        took, (own, mapped) = (
            time.process_time() - began,
            (now - before[kind] for kind, now in _resident_mb().items()),
        )
        size = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
        print(f"| {name} | {1000 * took / QUERIES:.1f} | {own:.0f} | {mapped:.0f} | {size:.0f} |", flush=True)
        del search


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["served", "alone"])
    parser.add_argument("folder", type=Path, help="`served` reuses the models in it; `alone` needs a new one")
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--words", type=int, default=35, help="in a description")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=arguments.part == "served")
    measure = beside_a_ranking if arguments.part == "served" else alone
    measure(arguments.folder.absolute(), *described.texts(arguments.items, arguments.words))


if __name__ == "__main__":
    main()
