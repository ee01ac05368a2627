"""A bundle is truncated, the registry is gone, or the disk is full. The active version keeps serving."""

import os
import shutil
import subprocess

import pytest

from reelrank.bundle import files
from reelrank.registry import Registry
from reelrank.state import State
from tests.faults.load import Load
from tests.harness import SCRIPTS, Server, environment, publish_variant, run, wait_until


@pytest.fixture
def server(home, redis_server):
    """Under load, which must get healthy replies from the first version throughout."""
    active = Registry.at(home).active()
    with Server(home, redis_url=redis_server.url) as running, Load(running.url) as load:
        load.wait_until_healthy()
        yield running
        load.next()
    assert [one for one in load.exchanges if not one.healthy] == []
    assert {one.reply["model_version"] for one in load.on("/predict", "/rank")} == {active}


def complaint(server):
    error = wait_until(lambda: server.get("/model")["error"])
    assert "reelrank_model_error 1.0" in server.http.get("/metrics").text
    return error


def test_a_truncated_bundle_is_refused_by_name(home, server):
    registry = Registry.at(home)
    active, version = registry.active(), publish_variant(registry)
    os.truncate(home / "models/versions" / version / files.ITEM_VECTORS, 200)
    refused = run("reelrank", "models", "promote", version, check=False, home=home)
    # As if the damage had come just after a promotion.
    registry.change(lambda _: State(active=version, previous=(active,)))
    for message in (refused.stderr, complaint(server)):
        assert f"bundle {version} is corrupt: {files.ITEM_VECTORS}" in message
    run("reelrank", "models", "rollback", home=home)
    wait_until(lambda: not server.get("/model")["error"])


def test_truncating_the_active_bundle_does_not_reach_the_server(home, server):
    before = server.top(user_id="77")
    for path in (home / "models/versions").glob("*/*"):
        os.truncate(path, 0)
    assert server.top(user_id="77") == before


def test_a_registry_that_disappears_is_reported_until_it_is_back(home, server):
    (home / "models").rename(home / "unmounted")
    assert "state.json" in complaint(server)
    (home / "unmounted").rename(home / "models")
    wait_until(lambda: not server.get("/model")["error"])


def with_little_room(folder):
    """A command prefix under which writes to the folder fail early, and the cause that must be named."""
    private = ["unshare", "--map-root-user", "--mount"]
    tmpfs = [*private, "sh", "-c", 'mount -t tmpfs -o size=32k tmpfs "$0" && exec "$@"', folder]
    if shutil.which("unshare") and subprocess.run([*tmpfs, "true"], capture_output=True).returncode == 0:
        return tmpfs, "No space left on device"
    return ["sh", "-c", 'ulimit -f 64 && exec "$@"', "sh"], "File too large"


def test_a_disk_that_fills_during_the_export_is_named(home, server, movies, tmp_path):
    (tmp_path / "quick.toml").write_text('[model]\nkind = "fm"\nepochs = 1\n')
    registry = Registry.at(home)
    before = registry.versions(), registry.state()
    prefix, cause = with_little_room(home / "models/staging")
    fit = [*prefix, SCRIPTS / "reelrank-train", *movies.fit_arguments, "--config", tmp_path / "quick.toml"]
    done = subprocess.run(fit, env=environment(home=home), capture_output=True, text=True)
    assert done.returncode == 1
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
    assert (registry.versions(), registry.state()) == before
