import json

import pytest

from reelrank.bundle import checksums, files
from reelrank.errors import BundleError, ConfigError, NotFoundError, RegistryError
from reelrank.registry import Registry
from tests.harness import free_port, publish_variant, run


@pytest.fixture
def registry(home):
    return Registry.at(home)


def bundle_folder(home, version):
    return home / "models" / "versions" / version


def test_rollback_ends_a_canary_and_then_walks_back(registry):
    first, second, third = registry.active(), publish_variant(registry), publish_variant(registry)
    registry.promote(second)
    assert registry.promote(third, 10).serving == [second, third]
    assert registry.rollback().serving == [second]
    assert registry.rollback().serving == [first]
    with pytest.raises(NotFoundError, match="no earlier version"):
        registry.rollback()


def test_pruning_spares_what_serves_and_the_way_back(registry):
    first = registry.active()
    active, canary, old, newest = (publish_variant(registry) for _ in range(4))
    registry.promote(active)
    registry.promote(canary, 5)
    assert registry.prune(keep=1) == [old]
    assert registry.versions() == [first, active, canary, newest]


def test_every_file_is_checked(registry, home):
    version = publish_variant(registry)
    for path in bundle_folder(home, version).iterdir():
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2] or b"x")
        with pytest.raises(BundleError, match=f"{version} is corrupt: {path.name}"):
            registry.promote(version)
        path.write_bytes(whole)
    assert registry.active() != version


def test_a_newer_format_is_refused(registry, home):
    folder = bundle_folder(home, registry.active())
    manifest = json.loads((folder / files.MANIFEST).read_text())
    (folder / files.MANIFEST).write_text(json.dumps(manifest | {"format_version": 99}))
    checksums.seal(folder)
    with pytest.raises(BundleError, match="format 99"):
        registry.promote(registry.active())


def test_a_version_cannot_be_written_twice(registry):
    with registry.fetched(registry.active()) as copy, pytest.raises(RegistryError, match="immutable"):
        registry.publish(copy)


@pytest.mark.parametrize("name", ["absent", "../versions", "*", ""])
def test_promoting_something_else_is_refused(registry, name):
    with pytest.raises(NotFoundError):
        registry.promote(name)


@pytest.mark.parametrize("share", [0, -1, 101, float("nan")])
def test_a_share_is_a_percentage(registry, share):
    with pytest.raises(ConfigError, match="--share"):
        registry.promote(registry.active(), share)


def test_the_models_commands(registry, home):
    first, second = registry.active(), publish_variant(registry)
    assert (
        f"Canary: {second}, for 10%"
        in run("reelrank", "models", "promote", second, "--share", 10, home=home).stdout
    )
    listed = json.loads(run("reelrank", "models", "list", "--json", home=home).stdout)
    assert [(one["version"], one["role"], one["share"]) for one in listed] == [
        (first, "active", 90),
        (second, "canary", 10),
    ]
    assert "canary 10%" in run("reelrank", "models", "list", home=home).stdout
    run("reelrank", "models", "rollback", home=home)
    assert second in run("reelrank", "models", "prune", "--keep", 0, home=home).stdout


def refusal(home, *flags, **settings):
    done = run("reelrank", "serve", "--port", free_port(), *flags, home=home, check=False, **settings)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_serving_refuses_a_corrupt_bundle_by_name(registry, home, workers):
    (bundle_folder(home, registry.active()) / files.PAIR_GRAPH).write_bytes(b"")
    assert f"{registry.active()} is corrupt: pair.onnx" in refusal(home, "--workers", workers)


def test_serving_says_how_to_get_a_model(tmp_path):
    assert "reelrank-train fit" in refusal(tmp_path)


def test_asking_for_cuda_without_it_is_an_error(home, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA is not available" in refusal(home, "--provider", "cuda")


def test_a_wrong_redis_is_an_error_that_keeps_the_password(home, redis_server):
    redis_server.command("CONFIG", "SET", "requirepass", "right")
    message = refusal(home, redis_url=f"redis://:hunter2@127.0.0.1:{redis_server.port}")
    assert "AuthenticationError" in message
    assert "hunter2" not in message
