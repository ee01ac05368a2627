"""The first release's real code beside today's, in the order that docs/operations.md gives."""

import asyncio
import sqlite3
from contextlib import ExitStack, closing

import pytest

from reelrank.errors import StoreError
from reelrank.registry import Registry
from reelrank.store import embedded
from reelrank.store.records import Event
from tests.archives import archived
from tests.faults.load import WRITER, Load, stored
from tests.harness import event, wait_until
from tests.released.installation import Installation
from tests.released.release import as_released, unpack_release


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("release"))


def items_of(server, user):
    return [entry["item_id"] for entry in server.get(f"/users/{user}")["history"]]


def test_a_rolling_upgrade_on_one_redis_loses_and_doubles_nothing(release, tmp_path):
    with Installation.unpacked("redis", tmp_path) as installation, ExitStack() as old_one:
        registry = Registry.at(installation.home)
        with as_released(release):
            old = old_one.enter_context(installation.serve())
        # The two loads send the same events under the same ids, as a client that retries elsewhere does.
        with Load(old.url) as on_old:
            on_old.wait_until_healthy()
            new = installation.enter_context(installation.serve())
        with Load(new.url) as on_new:
            wait_until(lambda: len(on_new.acknowledged()) > len(on_old.acknowledged()) + 10)
        with Load(old.url) as again:
            wait_until(lambda: len(again.acknowledged()) > len(on_new.acknowledged()) + 10)
        assert sorted(stored(old)) == sorted(stored(new)) == sorted(again.acknowledged())

        def shown():
            return next(one for one in new.get("/models")["versions"] if one["role"] == "active")[
                "click_rate"
            ]["shown"]

        before, about = shown(), {"request_id": f"{registry.active()}.abc"}
        for n in range(3000, 0, -1000):
            new.send(*(event("both", f"new{n - m}") for m in range(1000)))
        for item, (first, second) in enumerate([(old, new), (new, old)]):
            first.send(event("both", str(item), "impression", **about), event(f"gone{item}", "1"))
            second.send(event("both", str(item), **about), event(f"gone{item}", "2"))
            first.call("DELETE", f"/users/gone{item}")
            assert second.http.get(f"/users/gone{item}").status_code == 404
            first.call("PUT", f"/items/from{item}", {"title": "New"})
            assert second.get(f"/items/from{item}")["title"] == "New"
        assert shown() == before + 2
        assert items_of(old, "both") == items_of(new, "both") and len(items_of(old, "both")) == 3002

        # The retrainer is the last to be upgraded.
        with as_released(release):
            installation.run("reelrank", "archive")
        old_one.close()
        installation.run("reelrank", "archive")
        events = [entry for entry in archived(registry) if isinstance(entry, Event)]
        assert sorted(one.item_id for one in events if one.user_id == WRITER) == sorted(again.acknowledged())
        assert sum(one.user_id == "both" for one in events) == 3004
        assert not any(one.user_id.startswith("gone") for one in events)
        installation.redis.command("FLUSHALL")
        assert sorted(stored(new)) == sorted(again.acknowledged())


def test_the_release_refuses_an_upgraded_embedded_store_clearly(release, tmp_path):
    with Installation.unpacked("embedded", tmp_path) as installation:
        with as_released(release):
            old = installation.enter_context(installation.serve())
        old.send(event("both", "before"))
        with installation.serve() as new:
            refused = old.http.post("/events", json={"events": [event("both", "after")]})
            assert refused.status_code == 503 and "newer release has upgraded it" in refused.text
            assert items_of(new, "both") == ["before"]
        with as_released(release):
            assert "newer than this release" in installation.run("reelrank", "archive", check=False).stderr


def test_an_interrupted_migration_leaves_the_embedded_store_as_it_was(tmp_path, monkeypatch):
    def dump():
        with closing(sqlite3.connect(path)) as database:
            return list(database.iterdump()), database.execute("PRAGMA user_version").fetchone()

    async def logged():
        store = embedded.EmbeddedStore(path)
        try:
            return (await store.oldest_logged(10**6)).entries
        finally:
            await store.close()

    with Installation.unpacked("embedded", tmp_path) as installation:
        path = installation.home / "store.sqlite"
        before = dump()
        with monkeypatch.context() as patch, pytest.raises(StoreError):
            patch.setattr(embedded, "_FROM_VERSION_1", [*embedded._FROM_VERSION_1, "SELECT power_cut()"])
            embedded.EmbeddedStore(path)
        assert dump() == before
        assert (
            len(asyncio.run(logged())) == sum(line.startswith('INSERT INTO "log"') for line in before[0]) > 0
        )
