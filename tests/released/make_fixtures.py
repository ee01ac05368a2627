"""Make the fixtures with the first release, taken from git. Usage: python -m tests.released.make_fixtures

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
from pathlib import Path

from tests.harness import event
from tests.released.installation import (
    CONFIG,
    FILES,
    PACKED_AT,
    REPLIES,
    SURFACE,
    Installation,
    ask,
    move_sources,
)
from tests.released.release import unpack_release
from tests.synthetic import DAY, START, write_movies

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


def make_shop(folder, store):
    """Fitted, used, retrained, and used again, so that part of the log is archived and part is not."""
    movies = write_movies(folder / "sources")
    with movies.test.open(newline="") as file:
        rows = list(csv.DictReader(file))
    if store == "redis":
        (folder / "redis").mkdir()
    with Installation(folder) as shop:
        shop.run("reelrank-train", *movies.fit_arguments)
        with shop.serve() as server:
            _live_a_while(server, rows[::2], "early", withdrawn="10", erased="7")
            server.call("PUT", "/users/newcomer", {"age": 33, "occupation": "artist"})
            server.call("PUT", "/items/12", {"title": "Recut", "year": 1999, "genres": ["Drama"]})
        shop.run("reelrank-train", "retrain", "--impression-wait", 0)
        with shop.serve() as server:
            _live_a_while(server, rows[1::2], "late", withdrawn="11", erased="8")
            server.call("PUT", "/users/1", {"age": 21})
            server.call(
                "PUT", "/items/new%2F%C3%A9%201", {"title": "Été", "year": 2020, "genres": ["Horror"]}
            )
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


def make_installations(root):
    make_shop(root / "embedded", "embedded")
    make_shop(root / "redis", "redis")
    make_bundle(root / "indexed", "--config", CONFIG, users=400, items=4200, feedback="click")
    make_bundle(root / "untimed", "--model", "fm", feedback="positive", timed=False)
    for folder in list(root.iterdir()):
        move_sources(folder, folder, PACKED_AT)
    shutil.copytree(root / "embedded", root / "store-lost", ignore=shutil.ignore_patterns("store.sqlite*"))
    pack(root)


def pack(root):
    with tarfile.open(FILES, "w:xz", preset=9) as archive:
        for path in sorted(root.rglob("*")):
            if path.is_file() and path.suffix != ".log":
                member = tarfile.TarInfo(str(path.relative_to(root)))
                member.size = path.stat().st_size
                with path.open("rb") as file:
                    archive.addfile(member, file)


def record(name, scratch):
    with Installation.unpacked(name, scratch / "served") as installation, installation.serve() as server:
        recorded = {"reads": [ask(server, *request) for request in reads()]}
        if name in ("embedded", "redis"):
            version = server.get("/model")["model_version"]
            recorded["repeats"] = [ask(server, *request) for request in repeats(version)]
        if name == "embedded":
            lines = subprocess.check_output([sys.executable, "-m", "tests.released.surface", server.url])
            SURFACE.write_bytes(lines)
    if "repeats" in recorded:
        with Installation.unpacked(name, scratch / "retrained") as installation:
            installation.run("reelrank-train", "retrain", "--impression-wait", 0)
            with installation.serve() as server:
                recorded["retrained_counts"] = server.get("/model")["counts"]
    return recorded


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["PYTHONPATH"] = unpack_release(scratch)
        if not FILES.exists():
            make_installations(scratch / "made")
        with tarfile.open(FILES) as archive:
            names = sorted({name.partition("/")[0] for name in archive.getnames()})
        recorded = json.dumps({name: record(name, scratch) for name in names}, ensure_ascii=False)
    REPLIES.write_text(recorded.replace('{"request":', '\n{"request":') + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
