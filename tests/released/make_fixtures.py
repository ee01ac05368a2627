"""Make a release's fixtures with its own code. Usage: python -m tests.released.make_fixtures RELEASE

It records the release's replies again, on the packed installations. Remove those to have them made anew.
"""

import csv
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from tests.harness import event
from tests.orders import CUSTOMERS, DAYS, TRAINING_DAYS, write_orders
from tests.released.installation import (
    CONFIG,
    PACKED_AT,
    SHOP_CONFIG,
    SURFACE,
    Installation,
    ask,
    move_sources,
    ndcg,
    packed,
    recorded,
)
from tests.released.release import FIRST, RELEASES, unpack_release
from tests.synthetic import DAY, START, write_csv, write_movies

# After every event. Without a timestamp, a reply would depend on the clock.
NOW = START + 310 * DAY
NEW_ITEM = "new/é 1"

_VISITS = [
    {"user_id": "1"},
    {"user_id": "2", "context": {"device": "tv"}},
    {"user_id": "3", "timestamp": START + 150 * DAY},
    {"user_id": "4", "user": {"age": 70}, "context": {"device": "watch"}},
    {"user_id": "7"},
    {"user_id": "newcomer"},
    {"user_id": "nobody"},
    {"history": [{"item_id": "1"}, {"item_id": "5"}]},
]
_RANKINGS = [
    {"explain": True},
    {"diversity": 0.5},
    {"order_by": "probability"},
    {"exclude_seen": False, "exclude": ["1", "5", "9"]},
    {"filter": {"genres": ["Drama", "Musical"], "year": {"min": 1970, "max": 2010}}},
    {"candidates": ["3", "10", "11", "12", NEW_ITEM, "unlisted", "1"], "k": 10},
]


_SHAPES = {"indexed": {"users": 400, "items": 4200}}
_HOME = {"k": 6, "filter": {"in_stock": {"not": False}}, "max_per": {"genres": 3}}
# No command records an experiment's results; a worker does so every ten minutes.
_LOOK = """
import asyncio, pathlib, sys
from reelrank.experiments.results import look
from reelrank.registry import Registry
from reelrank.store.opening import open_store
async def main(home, redis_url):
    async with open_store(home, redis_url or None) as store:
        await look(store, Registry.at(home))
asyncio.run(main(pathlib.Path(sys.argv[1]), sys.argv[2]))
"""


def _rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def reads():
    for visit in _VISITS:
        visit = {"timestamp": NOW, **visit}
        yield "POST", "/rank", {**visit, "k": 5}
        yield "POST", "/predict", {**visit, "item_id": "12"}
    for user in ("1", "newcomer"):
        visit = {"user_id": user, "timestamp": NOW}
        for options in _RANKINGS:
            yield "POST", "/rank", {**visit, "k": 5, **options}
        yield "POST", "/explain", {**visit, "item_id": "2"}
    instances = [{"item_id": item} for item in ("3", "10", NEW_ITEM, "unlisted")]
    instances.append({"item_id": "3", "item": {"year": 1960, "genres": ["Horror"]}})
    yield (
        "POST",
        "/predict/batch",
        {"instances": [{"user_id": "2", "timestamp": NOW, **i} for i in instances]},
    )
    yield "POST", "/rank", {"k": 0}
    for user in ("1", "7", "8", "newcomer", "nobody"):
        yield "GET", f"/users/{user}", None
    for item in ("1", "10", "11", "12", "new%2F%C3%A9%201"):
        yield "GET", f"/items/{item}", None
        yield "GET", f"/items/{item}/similar?k=5", None
    yield "GET", "/items?query=silent%20river&k=3", None
    yield "GET", "/model", None


def reads_of_rules():
    visit = {"user_id": "1", "timestamp": NOW}
    for options in ({"scenario": "home"}, {"filter": {"in_stock": True}}, {"filter": {"regions": "SE"}}):
        yield "POST", "/rank", visit | options
    for path in ("/scenarios", "/items/3", "/items/4", "/users/2"):
        yield "GET", path, None


def reads_of_orders():
    for user in ("c1", "c2", "nobody"):
        visit = {"user_id": user, "timestamp": START + DAYS * DAY}
        for options in ({}, {"exclude_seen": False}, {"goes_with": ["8"]}, {"filter": {"in_stock": True}}):
            yield "POST", "/rank", visit | options
        yield (
            "POST",
            "/predict/batch",
            {"instances": [visit | {"item_id": str(n)} for n in range(0, 130, 13)]},
        )
        yield "POST", "/explain", visit | {"item_id": "2"}
    for path in ("/users/c1", "/items/1", "/items/1/similar?k=5", "/model"):
        yield "GET", path, None


def repeats(version):
    """Writes whose replies show what the store remembers. They come last, since they change it."""
    yield "POST", "/events", {"events": [event("1", "2", event_id=name) for name in ("early-0", "late-0")]}
    yield "POST", "/events", {"events": [event("newcomer", "1", event_id="early-first", timestamp=NOW)]}
    shown = {"request_id": f"{version}.shown", "timestamp": NOW}
    yield "POST", "/events", {"events": [event("1", item, **shown) for item in ("21", "22")]}
    yield "GET", "/models", None


def _live_a_while(server, rows, period, *, withdrawn, erased):
    server.send(
        *(
            event(
                row["user_id"],
                row["item_id"],
                event_id=f"{period}-{at}",
                rating=int(row["rating"]),
                timestamp=int(row["timestamp"]),
                context={"device": row["device"]},
            )
            for at, row in enumerate(rows)
        )
    )
    item = {"early": "1", "late": "5"}[period]
    server.send(event("newcomer", item, event_id=f"{period}-first", timestamp=NOW - DAY + int(item)))
    shown = {"request_id": f"{server.get('/model')['model_version']}.shown", "timestamp": NOW - DAY}
    server.send(*(event("1", item, "impression", **shown) for item in ("21", "22", "23")))
    server.send(event("1", "21", **shown))
    server.call("DELETE", f"/items/{withdrawn}")
    server.call("DELETE", f"/users/{erased}")


def _set_rules(server, item, user):
    attributes = {"in_stock": item == "3", "margin": 0.25, "regions": ["NO", "SE"]}
    server.call("PATCH", "/items", {"items": [{"item_id": item, "year": 2001, "attributes": attributes}]})
    server.call("PATCH", "/users", {"users": [{"user_id": user, "age": 50}]})
    server.call("PUT", "/scenarios/home", _HOME)


def _run_experiment(server, label):
    ours = {"request_id": f"{server.get('/model')['model_version']}.{label}~home"}
    for user in range(20, 120):
        fields = {"timestamp": START} | (ours if user % 2 else {"variant": label})
        items = [str(user + step) for step in (0, 4, 8)]
        shown = [
            event(str(user), item, "impression", position=at, **fields) for at, item in enumerate(items, 1)
        ]
        server.send(*shown, *[event(str(user), items[0], value=9.5, **fields)][: user % 3])


def make_shop(folder, store, release):
    """Fitted, used, retrained, and used again, so that part of the log is archived and part is not."""
    movies = write_movies(folder / "sources")
    rows = _rows(movies.test)
    if store == "redis":
        (folder / "redis").mkdir()
    with Installation(folder) as shop:
        shop.run("reelrank-train", *movies.fit_arguments)
        with shop.serve() as server:
            _live_a_while(server, rows[::2], "early", withdrawn="10", erased="7")
            server.call("PUT", "/users/newcomer", {"age": 33, "occupation": "artist"})
            server.call("PUT", "/items/12", {"title": "Recut", "year": 1999, "genres": ["Drama"]})
            if release != FIRST:
                _set_rules(server, item="3", user="2")
                _run_experiment(server, "ended-system")
                shop.run("reelrank", "models", "experiment", "ended-system", "--end")
                redis_url = shop.settings["redis_url"] or ""
                subprocess.run([sys.executable, "-c", _LOOK, shop.home, redis_url], check=True)
        shop.run("reelrank-train", "retrain", "--impression-wait", 0)
        with shop.serve() as server:
            _live_a_while(server, rows[1::2], "late", withdrawn="11", erased="8")
            server.call("PUT", "/users/1", {"age": 21})
            server.call(
                "PUT", "/items/new%2F%C3%A9%201", {"title": "Été", "year": 2020, "genres": ["Horror"]}
            )
            if release != FIRST:
                _set_rules(server, item="4", user="9")
                _run_experiment(server, "old-system")
            server.process.terminate()
            server.process.wait()
        if redis := shop.redis:
            # Redis would drop these on loading the dump, a week from now.
            expiring = [key.decode() for key in redis.command("KEYS", "*") if redis.command("PERSIST", key)]
            (folder / "redis" / "expiring.txt").write_text("\n".join(expiring))
            redis.command("SAVE")


def make_bundle(folder, *flags, **shape):
    with Installation(folder) as fitted:
        fitted.run("reelrank-train", *write_movies(folder / "sources", **shape).fit_arguments, *flags)


def make_orders(folder):
    """With types of event, baskets, repeats, and every kind of feature."""
    (sources := folder / "sources").mkdir(parents=True)
    files, rng = write_orders(sources), np.random.default_rng(0)
    bought = [row | {"type": "purchase", "value": 5} for row in _rows(files.orders)]
    viewed = [
        row | {"type": "view", "value": "", "order_id": "", "item_id": int(row["item_id"]) ^ 1}
        for row in bought[::3]
    ]
    products = [
        row
        | {
            "description": f"One of four parts of kit{n // 4}, made to last in the {row['aisle']}",
            "launched": f"{2000 + n % 20}-06-01",
            "embedding": json.dumps(rng.normal(n // 4 % 3, size=8).round(2).tolist()),
            "in_stock": "yes" if n % 5 else "no",
        }
        for n, row in enumerate(_rows(files.products))
    ]
    (sources / "customers.csv").write_text("".join(f"c{n},s{n % 3}\n" for n in range(CUSTOMERS)))
    tables = "--items", write_csv(files.products, products), "--users", sources / "customers.csv"
    with Installation(folder) as fitted:
        log = write_csv(files.orders, bought + viewed)
        fitted.run("reelrank-train", "fit", log, *tables, "--config", SHOP_CONFIG)


def make_installations(root, release):
    if release != FIRST:
        make_orders(root / "orders")
        with Installation(root / "no-log") as fitted:
            movies = write_movies(root / "no-log" / "sources")
            fitted.run("reelrank-train", "fit", "--items", movies.items)
    make_shop(root / "embedded", "embedded", release)
    make_shop(root / "redis", "redis", release)
    make_bundle(root / "indexed", "--config", CONFIG, feedback="click", **_SHAPES["indexed"])
    make_bundle(root / "untimed", "--model", "fm", feedback="positive", timed=False)
    for folder in list(root.iterdir()):
        move_sources(folder, folder, PACKED_AT)
    shutil.copytree(root / "embedded", root / "store-lost", ignore=shutil.ignore_patterns("store.sqlite*"))
    pack(root, release)


def pack(root, release):
    with tarfile.open(packed(release), "w:xz", preset=9) as archive:
        for path in sorted(root.rglob("*")):
            if path.is_file() and path.suffix != ".log":
                member = tarfile.TarInfo(str(path.relative_to(root)))
                member.size = path.stat().st_size
                with path.open("rb") as file:
                    archive.addfile(member, file)


def held_out_likes(name, installation, server, scratch):
    """Pairs of a request and the likes that no part of the installation has seen."""
    liked = defaultdict(set)
    if name == "orders":
        for row in _rows(installation.folder / "sources" / "later.csv"):
            liked[row["user_id"]].add(row["item_id"])
        asked = {"timestamp": START + TRAINING_DAYS * DAY, "exclude_seen": False}
        return [[{"user_id": user, **asked}, sorted(items)] for user, items in liked.items()]
    # The same people and films once more. Each likes many, so that chance moves the figure little.
    shape = _SHAPES.get(name, {})
    again = write_movies(scratch / "again", per_user=600 if shape else 40, feedback="positive", **shape)
    for row in _rows(again.ratings):
        liked[row["user_id"]].add(row["item_id"])
    pairs = []
    for user, items in list(liked.items())[:120]:
        if name == "no-log":
            request = {"history": [{"item_id": item} for item in sorted(items)[:3]]}
            seen = request["history"]
        else:
            request, seen = {"user_id": user}, server.http.get(f"/users/{user}").json().get("history", [])
        if unseen := sorted(items - {one["item_id"] for one in seen}):
            pairs.append([request | {"timestamp": NOW}, unseen])
    return pairs


def record(name, release, scratch):
    is_shop = name in ("embedded", "redis", "store-lost")
    requests = [*(reads_of_orders() if name == "orders" else reads())]
    requests += reads_of_rules() if is_shop and release != FIRST else ()
    with Installation.unpacked(name, scratch / "served", release) as served, served.serve() as server:
        found = {"reads": [ask(server, *request) for request in requests]}
        # The three shops differ in their stores, and their bundles are alike.
        if name not in ("redis", "store-lost"):
            found["held_out"] = held_out_likes(name, served, server, scratch)
            found["ndcg@10"] = ndcg(server, found["held_out"])
        if name in ("embedded", "redis"):
            version = server.get("/model")["model_version"]
            found["repeats"] = [ask(server, *request) for request in repeats(version)]
        if (name, release) == ("embedded", RELEASES[-1]):
            lines = subprocess.check_output([sys.executable, "-m", "tests.released.surface", server.url])
            SURFACE.write_bytes(lines)
    if "repeats" in found:
        with Installation.unpacked(name, scratch / "retrained", release) as installation:
            installation.run("reelrank-train", "retrain", "--impression-wait", 0)
            with installation.serve() as server:
                found["retrained_counts"] = server.get("/model")["counts"]
    return found


def main(release):
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["PYTHONPATH"] = unpack_release(scratch, release)
        if not packed(release).exists():
            make_installations(scratch / "made", release)
        with tarfile.open(packed(release)) as archive:
            names = sorted({name.partition("/")[0] for name in archive.getnames()})
        text = json.dumps({name: record(name, release, scratch) for name in names}, ensure_ascii=False)
    recorded(release).write_text(text.replace('{"request":', '\n{"request":') + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
