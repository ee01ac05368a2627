"""The backup and restore procedures of docs/operations.md."""

import shutil

from tests.faults.load import RANK
from tests.harness import Server, event, run, wait_until


def state(server):
    wait_until(lambda: not server.get("/readyz")["degraded"])
    return server.rank(**RANK)["items"], server.get("/users/1"), server.http.get("/users/2").status_code


def test_the_registry_and_an_older_snapshot_restore_everything(home, redis_server, tmp_path):
    restored = tmp_path / "restored"
    with Server(home, redis_url=redis_server.url) as server:
        server.send(event("1", "20", rating=1), event("2", "20"))
        redis_server.command("SAVE")
        server.send(event("1", "21", rating=1))
        server.call("DELETE", "/items/9")
        server.call("DELETE", "/users/2")
        run("reelrank", "archive", home=home, redis_url=redis_server.url)
        shutil.copytree(home / "models", restored / "models")
        expected = state(server)

    # Back from the snapshot, Redis holds the erased user and lacks the later changes.
    redis_server.kill()
    redis_server.start()
    with Server(restored, redis_url=redis_server.url) as server:
        assert state(server) == expected
