"""The store comes back as it was some time ago, or keeps on disk what was erased."""

import shutil

import pytest

from tests.faults.load import RANK
from tests.harness import RedisServer, Server, event, run, wait_until


def state(server):
    reply = wait_until(lambda: not (reply := server.rank(**RANK))["degraded"] and reply)
    return (
        reply["items"],
        server.get("/users/1"),
        [server.http.get(f"/users/{user}").status_code for user in "23"],
    )


def go_on_after_the_copy(server, home, archive):
    server.call("DELETE", "/users/2")
    if archive:
        server.send(event("1", "21", rating=1))
        server.call("DELETE", "/items/9")
        run("reelrank", "archive", home=home, redis_url=server.redis_url)
    server.call("DELETE", "/users/3")
    return state(server)


@pytest.mark.parametrize("archive", [True, False], ids=["archived since", "only erased since"])
def test_a_running_server_brings_an_old_snapshot_up_to_date(home, redis_server, archive):
    with Server(home, redis_url=redis_server.url) as server:
        server.send(event("1", "20", rating=1), event("2", "20"), event("3", "20"))
        redis_server.command("SAVE")
        expected = go_on_after_the_copy(server, home, archive)
        redis_server.kill()
        wait_until(lambda: server.get("/readyz")["degraded"])
        redis_server.start()
        assert state(server) == expected
        assert server.get("/model")["store"]["backlog"] == 1 + archive


def test_an_old_copy_of_the_embedded_store_is_brought_up_to_date_even_if_archived_first(home, tmp_path):
    with Server(home) as server:
        server.send(event("1", "20", rating=1), event("2", "20"), event("3", "20"))
        copies = [shutil.copy(file, tmp_path) for file in home.glob("store.sqlite*")]
        expected = go_on_after_the_copy(server, home, archive=True)
    for copy in copies:
        shutil.copy(copy, home)
    run("reelrank", "archive", home=home)
    with Server(home) as server:
        assert state(server) == expected


def holding(folder, text):
    return [file.name for file in folder.rglob("*") if file.is_file() and text.encode() in file.read_bytes()]


def test_erased_text_leaves_the_embedded_stores_files_at_once(home):
    with Server(home) as server:
        server.send(event("secret-user", "secret-item"), event("other", "kept-item"))
        assert holding(home, "secret-")
        server.call("DELETE", "/users/secret-user")
        assert holding(home, "kept-item")
        assert holding(home, "secret-") == []


def test_erased_text_leaves_the_append_only_file_with_the_next_archiving(home, tmp_path):
    options = ("--appendonly", "yes", "--appendfsync", "always", "--rdbcompression", "no")
    with RedisServer(tmp_path, *options) as redis, Server(home, redis_url=redis.url) as server:
        server.send(event("secret-user", "secret-item"), event("other", "kept-item"))
        server.call("DELETE", "/users/secret-user")
        assert holding(tmp_path, "secret-")
        run("reelrank", "archive", home=home, redis_url=redis.url)
        wait_until(lambda: not redis.command("INFO", "persistence")["aof_rewrite_in_progress"])
        wait_until(lambda: len(list(tmp_path.rglob("*.incr.aof"))) == 1)
        assert holding(tmp_path, "kept-item")
        assert holding(tmp_path, "secret-") == []
