"""Converting an old store can be interrupted."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from reelrank.errors import StoreError
from reelrank.store import embedded
from tests.released.installation import Installation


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
