"""The registry on S3-compatible storage: a local MinIO."""

import json
import os
import re
import signal
import threading
from collections import Counter
from contextlib import suppress
from datetime import date
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import fsspec
import httpx
import pytest

from reelrank.archive.contents import Contents
from reelrank.archive.erasures import read_erasures
from reelrank.bundle import files
from reelrank.errors import BundleError, NotFoundError, RegistryError
from reelrank.registry import Registry
from reelrank.results.searches import Search, add_searches
from tests.deploy.tools import ROOT, tool
from tests.faults.load import RANK, Load
from tests.harness import Process, Server, event, free_port, publish_variant, run, wait_until
from tests.service.test_state import check_that_no_change_is_lost

USER, PASSWORD = "tester", "s3cret-password"
MODELS = "s3://bucket/site"


class Minio(Process):
    def __init__(self, folder):
        self.folder, self.address = folder, f"127.0.0.1:{free_port()}"
        (folder / "data/bucket").mkdir(parents=True)
        self.start()

    def start(self):
        settings = {"ROOT_USER": USER, "ROOT_PASSWORD": PASSWORD, "UPDATE": "off", "BROWSER": "off"}
        env = {"HOME": self.folder} | {f"MINIO_{name}": value for name, value in settings.items()}
        command = [tool("minio"), "server", "--address", self.address, self.folder / "data"]
        self.launch(command, self.folder / "minio.log", env)
        self.wait_ready(self._answers)

    def _answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{self.address}/minio/health/cluster", trust_env=False).is_success
        return False


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as running, pytest.MonkeyPatch.context() as environment:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            environment.delenv(name)
        environment.setenv("AWS_ENDPOINT_URL", f"http://{running.address}")
        environment.setenv("AWS_ACCESS_KEY_ID", USER)
        environment.setenv("AWS_SECRET_ACCESS_KEY", PASSWORD)
        environment.setenv("AWS_EC2_METADATA_DISABLED", "true")
        environment.setenv("FSSPEC_S3", '{"config_kwargs": {"read_timeout": 2}}')
        environment.setenv("no_proxy", "127.0.0.1")
        yield running


@pytest.fixture
def registry(minio, home):
    """Holds the session's model, and nothing else."""
    local, remote = Registry.at(home), Registry(MODELS)
    remote.remove("")
    with local.fetched(local.active()) as directory:
        remote.promote(remote.publish(directory))
    return remote


@pytest.fixture
def server(registry, redis_server, tmp_path):
    with Server(tmp_path / "empty", models=MODELS, redis_url=redis_server.url) as running:
        yield running


@pytest.fixture
def like_ceph(minio, registry, monkeypatch):
    """A relay to MinIO that refuses a tag in quotes. It gives the requests that it has passed on."""
    passed = []

    class Relay(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = 412, [("Content-Length", "0")], b""
            if '"' not in self.headers.get("If-Match", ""):
                passed.append((self.command, self.path))
                connection = HTTPConnection(minio.address)
                connection.request(self.command, self.path, sent, dict(self.headers))
                reply = connection.getresponse()
                status, headers, body = reply.status, reply.getheaders(), reply.read()
                connection.close()
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_HEAD = do_PUT = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{relay.server_port}")
        yield passed
        relay.shutdown()


@pytest.fixture
def as_documented(registry, monkeypatch):
    """Processes that start from here on may do only what the deployment page gives to servers."""
    page = (ROOT / "docs/deployment.md").read_text()
    grants = {"s3:ListBucket": ["bucket"], "s3:GetObject": ["bucket/site/*"]}
    for action, places in re.findall(r"^\| (Put|Delete) \| (.*) \|$", page, re.MULTILINE):
        grants[f"s3:{action}Object"] = [f"bucket/site/{place}" for place in re.findall("`(.*?)`", places)]
    rules = [
        {
            "Effect": "Allow",
            "Principal": {"AWS": ["*"]},
            "Action": [action],
            "Resource": [f"arn:aws:s3:::{one}"],
        }
        for action, places in grants.items()
        for one in places
    ]
    policy = json.dumps({"Version": "2012-10-17", "Statement": rules})
    registry._fs.call_s3("put_bucket_policy", Bucket="bucket", Policy=policy)
    monkeypatch.setenv("FSSPEC_S3", '{"anon": true}')
    yield
    registry._fs.call_s3("delete_bucket_policy", Bucket="bucket")


def test_a_server_needs_only_the_documented_rights(registry, like_ceph, as_documented, server):
    def asked_during(reads_of_state):
        like_ceph.clear()
        wait_until(lambda: like_ceph.count(("GET", "/bucket/site/state.json")) >= reads_of_state)
        return Counter(like_ceph)

    asked_during(4)
    idle = asked_during(6)
    assert set(idle) == {("GET", "/bucket/site/state.json"), ("GET", "/bucket/site/scenarios.json")}

    registry.write("experiments/forgotten.json", b"{}")
    for k in (3, 4):
        server.call("PUT", "/scenarios/home", {"k": k})
    server.call("DELETE", "/scenarios/home")
    server.call("DELETE", "/users/2")
    server.send(event("1", "20", variant="old-system"))
    (experiment,) = registry.state().running
    registry.change(lambda state: state.with_ended(experiment, "ended"))
    wait_until(lambda: registry.names("experiments") == [f"{experiment.id}.json"])
    wait_until(lambda: registry.read("receipts.json"))
    assert registry.read("deployment.json") and "cannot" not in server.log


def test_the_documented_rights_cover_the_counts_of_empty_searches(registry, as_documented):
    with patch.dict(fsspec.config.conf, s3={"anon": True}):
        limited = Registry(MODELS)
        add_searches(limited, {Search(date.today(), "", "teapot"): 1})
        with pytest.raises(RegistryError, match="cannot write"):
            limited.write("versions/intruder", b"")
    assert registry.names("results/searches")


def test_a_server_follows_promotion_and_rollback_and_pruning_spares_it(registry, server):
    first, second = registry.active(), publish_variant(registry, 1)
    run("reelrank", "models", "promote", second, models=MODELS)
    server.wait_for_version(second)
    assert server.http.get(f"/models/{second}/report").is_success
    registry.rollback()
    server.wait_for_version(first)
    assert registry.prune(keep=0) == [second]
    assert registry.names("versions") == [first]
    assert not server.home.exists()


def test_the_archive_and_the_erasures_refill_redis(server, redis_server):
    server.send(event("1", "20", rating=1), event("2", "20"))
    server.call("DELETE", "/users/2")
    expected = server.rank(**RANK)["items"]
    run("reelrank", "archive", models=MODELS, redis_url=redis_server.url)
    redis_server.command("FLUSHALL")
    reply = wait_until(lambda: not (reply := server.rank(**RANK))["degraded"] and reply)
    assert reply["items"] == expected
    assert server.http.get("/users/2").status_code == 404


def test_a_damaged_or_half_uploaded_bundle_is_refused(registry):
    version = publish_variant(registry)
    registry.write(f"versions/{version}/{files.ITEM_VECTORS}", b"short")
    with pytest.raises(BundleError, match=files.ITEM_VECTORS):
        registry.promote(version)
    registry.write(f"versions/half/{files.MANIFEST}", b"{}")
    assert "half" not in registry.versions()
    with pytest.raises(NotFoundError):
        registry.promote("absent")


def test_no_change_to_the_state_is_lost(registry):
    check_that_no_change_is_lost(registry, Registry(MODELS))


def test_a_wrong_secret_is_named_and_not_shown(registry, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s3cret-wrong")
    refused = run("reelrank", "models", "rollback", check=False, models=MODELS)
    assert f"{MODELS}: The request signature" in refused.stderr
    assert "Check the credentials" in refused.stderr
    assert "s3cret" not in refused.stderr
    assert "Traceback" not in refused.stderr


def test_the_active_version_serves_while_the_registry_is_unreachable(server, minio):
    def complains_of(cause):
        error = server.get("/model")["error"] or ""
        return "state.json" in error and cause in error.lower()

    with Load(server.url) as load:
        load.wait_until_healthy()
        try:
            minio.signal(signal.SIGSTOP)
            wait_until(lambda: complains_of("timeout"))
            minio.kill()
            wait_until(lambda: complains_of("could not connect"))
            load.next()
        finally:
            minio.kill()
            minio.start()
        wait_until(lambda: not server.get("/model")["error"])
    assert [one for one in load.exchanges if not one.healthy] == []


def test_folder_markers_are_not_read_as_files(registry):
    version = registry.active()
    for folder in ["versions", f"versions/{version}", "erased", "archive"]:
        registry._fs.call_s3("put_object", Bucket="bucket", Key=f"site/{folder}/", Body=b"")
    assert registry.names("versions") == [version]
    assert read_erasures(registry) == {}
    assert Contents.read(registry).files == []
    assert registry.promote(version).active == version
    registry.remove("versions")
    assert registry._fs.call_s3("list_objects_v2", Bucket="bucket", Prefix="site/versions")["KeyCount"] == 0


def test_a_file_that_may_not_be_deleted_is_an_error(registry):
    rule = {"Principal": {"AWS": ["*"]}, "Resource": ["arn:aws:s3:::bucket", "arn:aws:s3:::bucket/*"]}
    allowed = rule | {"Effect": "Allow", "Action": ["s3:*"]}
    denied = rule | {
        "Effect": "Deny",
        "Action": ["s3:DeleteObject"],
        "Resource": ["arn:aws:s3:::bucket/*.json"],
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [allowed, denied]})
    registry._fs.call_s3("put_bucket_policy", Bucket="bucket", Policy=policy)
    try:
        with (
            patch.dict(fsspec.config.conf, s3={"anon": True}),
            pytest.raises(RegistryError, match="cannot remove"),
        ):
            Registry(MODELS).remove("versions")
    finally:
        registry._fs.call_s3("delete_bucket_policy", Bucket="bucket")
