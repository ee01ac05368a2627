"""Slips of an operator, and of the machine."""

import time

import pytest
from msgspec.structs import replace

from reelrank.archive.erasures import read_erasures, record_erasure
from reelrank.bundle import checksums, files
from reelrank.errors import ConfigError
from reelrank.registry import Registry
from reelrank.store.records import digest
from tests.harness import Server, event, publish_variant, run, wait_until


def test_a_swap_that_fails_outside_the_registry_is_shown_and_tried_again(home, tmp_path, monkeypatch):
    registry, scratch = Registry.at(home), tmp_path / "scratch"
    scratch.mkdir()
    with monkeypatch.context() as patch:
        patch.setenv("TMPDIR", str(scratch))
        server = Server(home)
    with server:
        scratch.rename(tmp_path / "away")
        version = registry.promote(publish_variant(registry)).active
        assert "temporary folder" in wait_until(lambda: server.get("/model")["error"])
        scratch.mkdir()
        server.wait_for_version(version)


def test_another_deployments_home_cannot_take_the_log(home, new_home, redis_server):
    other, registry = new_home(), Registry.at(home)
    registry.promote(publish_variant(registry))
    with Server(home, redis_url=redis_server.url) as server:
        server.send(event("1", "1"))
        refused = run("reelrank", "archive", check=False, home=other, redis_url=redis_server.url)
        assert refused.returncode == 1
        assert str(home) in refused.stderr and str(other) in refused.stderr
        assert "Archived 1 " in run("reelrank", "archive", home=home, redis_url=redis_server.url).stdout


def test_a_user_erased_before_the_fit_is_known_by_what_they_did_since(home, redis_url):
    registry = Registry.at(home)
    record_erasure(registry, digest("1"), registry.manifest(registry.active()).as_of - 1)
    record_erasure(registry, digest("2"), time.time())
    with Server(home, redis_url=redis_url) as server:
        assert [server.predict(user_id=user, item_id="1")["unknown"] for user in "12"] == [[], ["user_id"]]


def test_with_redis_down_no_erasure_is_begun_and_versions_are_still_listed(home, redis_server):
    registry = Registry.at(home)
    with Server(home, redis_url=redis_server.url) as server:
        redis_server.kill()
        assert server.http.delete("/users/1").status_code == 503
    assert read_erasures(registry) == {}
    assert (
        registry.active() in run("reelrank", "models", "list", home=home, redis_url=redis_server.url).stdout
    )


def test_a_version_that_lacks_a_feature_cannot_be_a_canary(home):
    registry = Registry.at(home)
    folder = home / "models" / "versions" / publish_variant(registry)
    manifest = files.read_manifest(folder)
    features = tuple(feature for feature in manifest.schema.features if feature.name != "genres")
    files.write_manifest(folder, replace(manifest, schema=replace(manifest.schema, features=features)))
    checksums.seal(folder)
    with pytest.raises(ConfigError, match=r"item\.genres"):
        registry.promote(folder.name, 10)
