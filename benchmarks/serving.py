"""Requests per second and latency, beside any peer that takes the same /rank requests.

    python -m benchmarks.serving HOME [--peer URL] [--plot FILE.png]

Start the peer on the first core and its Redis on the second. Runs alternate, and the median is shown.
"""

import argparse
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.load import Result, clean_load, known_ids, load, metric, served
from tests.harness import Server

Bodies = list[dict[str, Any]]


def rank_bodies(
    users: Sequence[str], items: Sequence[str], candidates: int | None, count: int = 1000
) -> Bodies:
    rng = random.Random(0)
    bodies: Bodies = [{"user_id": rng.choice(users), "k": 10} for _ in range(count)]
    for body in bodies if candidates else ():
        body["candidates"] = rng.sample(items, candidates or 0)
    return bodies


def _median(results: list[Result]) -> Result:
    return sorted(results, key=lambda result: result.rate)[len(results) // 2]


def _cells(result: Result) -> str:
    return f"{result.rate:,.0f} | {result.p50_ms:.1f} | {result.p99_ms:.1f}"


def throughput(
    server: Server, peer: str | None, ids: tuple[list[str], list[str]], seconds: int, rounds: int
) -> None:
    singles = rank_bodies(*ids, 1)
    cases = [
        (f"/rank, {n:,} candidates", "/rank", rank_bodies(*ids, n)) for n in (100, 1000) if n <= len(ids[1])
    ]
    cases.append((f"/rank, whole catalogue ({len(ids[1]):,})", "/rank", rank_bodies(*ids, None)))
    cases.append(
        ("/predict", "/predict", [{"user_id": b["user_id"], "item_id": b["candidates"][0]} for b in singles])
    )
    print(
        "| Request | Requests/s | p50 ms | p99 ms | Scoring µs | Peer requests/s | p50 ms | p99 ms | Ratio |"
    )
    for name, path, bodies in cases:
        clean_load(server.url + path, bodies, 1)
        before = _scoring(server, path)
        ours, theirs = [], []
        for _ in range(rounds):
            ours.append(clean_load(server.url + path, bodies, seconds))
            if peer:
                theirs.append(clean_load(f"{peer}/rank", bodies if path == "/rank" else singles, seconds))
        spent, count = (
            after - earlier for after, earlier in zip(_scoring(server, path), before, strict=True)
        )
        versus = (
            f"{_cells(_median(theirs))} | {_median(ours).rate / _median(theirs).rate:.1f}x"
            if peer
            else "| | |"
        )
        print(f"| {name} | {_cells(_median(ours))} | {1e6 * spent / count:.0f} | {versus} |", flush=True)


def _scoring(server: Server, path: str) -> list[float]:
    return [
        metric(server, f"reelrank_stage_seconds_{part}", route=path, stage="score")
        for part in ("sum", "count")
    ]


def isolation(server: Server, ids: tuple[list[str], list[str]], seconds: int) -> None:
    """Small requests alone and beside an unbroken run of the largest ones; then overload."""
    users, items = ids
    small, url = rank_bodies(users, items, min(100, len(items))), f"{server.url}/rank"
    large = [
        {"user_id": users[0], "candidates": [*items, *(f"unlisted-{n}" for n in range(10_000))][:10_000]}
    ]
    print("\n| Load | Requests/s | p50 ms | p99 ms |")
    print(f"| Small requests, one connection | {_cells(clean_load(url, small, seconds, 1))} |")
    with ThreadPoolExecutor(1) as pool:
        background = pool.submit(clean_load, url, large, seconds, 1)
        print(
            f"| The same, beside 10,000-candidate requests | {_cells(clean_load(url, small, seconds, 1))} |"
        )
        print(f"| Those large requests | {_cells(background.result())} |")
    flood = load(url, small, seconds, 1000)
    print(f"| 1,000 connections: {flood.refused / flood.requests:.0%} get a 503 | {_cells(flood)} |")


def plot(urls: dict[str, str], ids: tuple[list[str], list[str]], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter

    counts = [n for n in (1, 10, 30, 100, 300, 1000, 3000, 10_000) if n < len(ids[1])]
    counts += [len(ids[1])] if len(ids[1]) <= 10_000 else []
    figure = Figure((6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, url in urls.items():
        results = [clean_load(f"{url}/rank", rank_bodies(*ids, n, 200), 2, 1) for n in counts]
        (line,) = axes.loglog(counts, [result.p50_ms for result in results], "o-", label=f"{name}, p50")
        axes.loglog(
            counts, [result.p99_ms for result in results], ":", color=line.get_color(), label=f"{name}, p99"
        )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.set(xlabel="Candidates", ylabel="Latency (ms)", title="/rank on one connection")
    axes.grid(which="both", alpha=0.2)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("--peer")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    ids = known_ids(arguments.home)
    with served(arguments.home.absolute()) as (server, _):
        throughput(server, arguments.peer, ids, arguments.seconds, arguments.rounds)
        isolation(server, ids, arguments.seconds)
        if arguments.plot:
            plot(
                {"reelrank": server.url} | ({"peer": arguments.peer} if arguments.peer else {}),
                ids,
                arguments.plot,
            )


if __name__ == "__main__":
    main()
