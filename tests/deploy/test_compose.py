"""The Dockerfile and the compose file, by the real tools. No Docker engine is needed."""

import pytest

from reelrank.api.access import Access
from reelrank.settings import Settings
from tests.deploy.images import instructions
from tests.deploy.stack import compose_config
from tests.deploy.tools import ROOT, output, tool

BASE = {"redis", "fit", "api", "retrainer"}


def test_hadolint_finds_nothing():
    assert output(tool("hadolint"), ROOT / "Dockerfile") == ""


@pytest.mark.parametrize("target", ["serve", "serve-gpu", "train"])
def test_images_do_not_run_as_root(target):
    assert dict(instructions(target))["USER"] == "10001:10001"


@pytest.mark.parametrize(
    ("profiles", "added"), [((), set()), (["gpu"], {"api-gpu"}), (["monitoring"], {"prometheus", "grafana"})]
)
def test_each_profile_is_valid_and_stays_on_loopback(profiles, added):
    services = compose_config(*profiles)["services"]
    assert services.keys() == BASE | added
    for service in services.values():
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}
        assert all((ROOT / one["source"]).exists() for one in service["volumes"] if one["type"] == "bind")
        assert "image" in service or instructions(service["build"]["target"])


def test_without_variables_the_stack_fits_the_demo_data_and_needs_no_key(monkeypatch):
    services = compose_config()["services"]
    assert not any(services["fit"]["environment"].values())
    for name, value in services["api"]["environment"].items():
        monkeypatch.setenv(name, value)
    Access(Settings(host="0.0.0.0")).check("POST", "/events", {})
