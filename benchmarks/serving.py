"""Requests per second, latency and CPU time, beside a peer.

    python -m benchmarks.serving HOME [--peer URL | --checkout DIR] [--stress] [--plot FILE.png]

The peer is benchmarks.baseline, or any server that takes the same /rank requests (start it on the first core
and its Redis on the last), or reelrank from another checkout. Runs alternate, and the median is shown.
"""

import argparse
import os
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest import mock

from benchmarks.load import Result, clean_load, cpu_seconds, known_ids, load, served, served_baseline
from tests.harness import Process, Server

Bodies = list[dict[str, Any]]
Ids = tuple[list[str], list[str]]


class Contender(NamedTuple):
    url: str
    # None for a server that was started elsewhere.
    process: Process | None


class Case(NamedTuple):
    name: str
    path: str
    bodies: Bodies
    connections: int = 16
    # What a peer that has only /rank gets in place of these.
    stand_in: Bodies | None = None


def rank_bodies(
    users: Sequence[str], items: Sequence[str], candidates: int | None, count: int = 1000
) -> Bodies:
    rng = random.Random(0)
    bodies: Bodies = [{"user_id": rng.choice(users), "k": 10} for _ in range(count)]
    for body in bodies if candidates else ():
        body["candidates"] = rng.sample(items, candidates or 0)
    return bodies


def event_bodies(ids: Ids, version: str, rankings: int) -> Bodies:
    """Ten impressions for each ranking, and a click for every other, all with both ids."""
    rng, bodies = random.Random(0), []
    for _ in range(200):
        events = []
        for ranking in range(rankings):
            about = {"user_id": rng.choice(ids[0]), "request_id": f"{version}.@unique@{ranking}"}
            shown = [{**about, "item_id": item, "type": "impression"} for item in rng.sample(ids[1], 10)]
            events += shown + [{**shown[0], "type": "click"}] * (rng.random() < 0.5)
        bodies.append({"events": [{**one, "event_id": f"@unique@-{at}"} for at, one in enumerate(events)]})
    return bodies


def cases(ids: Ids) -> Iterator[Case]:
    for count in (100, 1000):
        if count <= len(ids[1]):
            yield Case(f"`/rank`, {count:,} candidates", "/rank", rank_bodies(*ids, count))
    yield Case(f"`/rank`, whole catalogue ({len(ids[1]):,})", "/rank", rank_bodies(*ids, None))
    singles = rank_bodies(*ids, 1)
    pairs = [{"user_id": body["user_id"], "item_id": body["candidates"][0]} for body in singles]
    yield Case("`/predict`", "/predict", pairs, stand_in=singles)
    yield Case("`/rank`, 20 candidates, one connection", "/rank", rank_bodies(*ids, 20), connections=1)


def _cells(result: Result) -> str:
    return f"{result.rate:,.0f} | {result.p50_ms:.1f} | {result.p99_ms:.1f}"


def _measure(contender: Contender, case: Case, seconds: int) -> tuple[Result, float]:
    """The result, and the server's CPU microseconds per request."""
    url, process = contender
    before = cpu_seconds(process) if process else 0
    result = clean_load(url + case.path, case.bodies, seconds, case.connections)
    return result, 1e6 * (cpu_seconds(process) - before) / result.requests if process else float("nan")


def compare(runs: Sequence[tuple[Contender, Case]], seconds: int, rounds: int) -> None:
    for contender, case in runs:
        _measure(contender, case, 1)
    measured = [[_measure(*run, seconds) for run in runs] for _ in range(rounds)]
    (ours, our_cpu), (theirs, their_cpu) = (
        (
            sorted((result for result, _ in own), key=lambda one: one.rate)[rounds // 2],
            median(cpu for _, cpu in own),
        )
        for own in zip(*measured, strict=True)
    )
    both = f"{_cells(ours)} | {our_cpu:,.0f} | {_cells(theirs)} | {their_cpu:,.0f}"
    ratios = f"{ours.rate / theirs.rate:.2f}x | {their_cpu / our_cpu:.2f}x"
    print(f"| {runs[0][1].name} | {both} | {ratios} |", flush=True)


def isolation(server: Server, ids: Ids, seconds: int) -> None:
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
    usual, flood = clean_load(url, small, seconds), load(url, small, seconds, 1000)
    print(f"| Small requests, 16 connections | {_cells(usual)} |")
    shares = f"{flood.rate / usual.rate:.0%} of that rate, and {flood.refused / flood.requests:.0%} refused"
    print(f"| 1,000 connections: {shares} | {_cells(flood)} |")


def plot(urls: dict[str, str], ids: Ids, path: Path) -> None:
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
    parser.add_argument("--checkout", type=Path, help="also compares /events")
    parser.add_argument("--checkout-home", type=Path, help="if the checkout cannot read HOME")
    parser.add_argument("--only", default="", help="the rows whose name holds this")
    parser.add_argument("--stress", action="store_true", help="add large requests and overload")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    home, checkout = arguments.home.absolute(), arguments.checkout
    ids = known_ids(home)
    with ExitStack() as stack:
        server, _ = stack.enter_context(served(home))
        ours, peer = Contender(server.url, server), Contender(arguments.peer, None)
        if checkout:
            with mock.patch.dict(os.environ, PYTHONPATH=str(checkout.absolute() / "service")):
                other, _ = stack.enter_context(served((arguments.checkout_home or home).absolute()))
            peer = Contender(other.url, other)
        elif not arguments.peer:
            baseline, url = stack.enter_context(served_baseline(home))
            peer = Contender(url, baseline)

        rows = [
            [
                (ours, case),
                (
                    peer,
                    case if checkout else case._replace(path="/rank", bodies=case.stand_in or case.bodies),
                ),
            ]
            for case in cases(ids)
        ]
        for rankings in (1, 10) if checkout else ():
            name = f"`/events`, batches of about {10 * rankings}"
            bodies = [
                event_bodies(ids, one.get("/model")["model_version"], rankings) for one in (server, other)
            ]
            rows.append([(ours, Case(name, "/events", bodies[0])), (peer, Case(name, "/events", bodies[1]))])
        figures = "p50 ms | p99 ms | CPU µs"
        print(f"| Request | Requests/s | {figures} | Peer requests/s | {figures} | Ratio | By CPU |")
        for runs in rows:
            if arguments.only in runs[0][1].name:
                compare(runs, arguments.seconds, arguments.rounds)
        if arguments.stress:
            isolation(server, ids, arguments.seconds)
        if arguments.plot:
            plot({"reelrank": server.url, "peer": peer.url}, ids, arguments.plot)


if __name__ == "__main__":
    main()
