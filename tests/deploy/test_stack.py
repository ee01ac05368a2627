"""The compose file's own commands and environment, on what the Dockerfile installs."""

import json
import re

import pytest
import redis
import yaml

from tests.deploy.images import Image
from tests.deploy.stack import Stack
from tests.deploy.tools import ROOT
from tests.harness import event, wait_until
from tests.synthetic import write_movies

EVERY_OTHER_SECOND = "* * * * * */2"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    images = {target: Image(target, folder / "images" / target) for target in ("serve", "train")}
    data = write_movies(folder / "data").ratings.parent
    (data / "quick.toml").write_text('[model]\nkind = "fm"\nepochs = 1\n')
    variables = {
        "DATA_DIR": data,
        "DATA_FILE": "ratings.csv",
        "ITEMS_FILE": "items.csv",
        "USERS_FILE": "users.csv",
        "CONFIG_FILE": "quick.toml",
        "REELRANK_READ_KEYS": "other,reader",
        "REELRANK_WRITE_KEYS": "writer",
        "METRICS_KEY": "scraper",
        "REELRANK_SCHEDULE": EVERY_OTHER_SECOND,
    }
    with Stack(folder, images, "monitoring", **variables) as running:
        running.up("redis", "fit", "api", "prometheus")
        yield running


def call(stack, method, path, body=None):
    key = "writer" if path == "/events" else "reader"
    return stack.request("api", method, path, json=body, headers={"X-API-Key": key}).raise_for_status().json()


def test_the_mounted_data_is_fitted_and_served_without_torch(stack):
    model, ranking = call(stack, "GET", "/model"), call(stack, "POST", "/rank", {"user_id": "1"})
    assert (model["model"], model["store"]["condition"]) == ("fm", "ok")
    assert {"genres", "age"} <= {feature["name"] for feature in model["features"]}
    assert ranking["items"][0]["title"].startswith("The ")
    assert stack.request("api", "POST", "/rank").status_code == 401
    assert not stack.images["serve"].venv.has("torch")


def test_redis_appends_and_never_evicts(stack):
    with redis.Redis("127.0.0.1", stack.ports["redis"]) as client:
        settings = client.config_get("appendonly", "maxmemory-policy")
    assert settings == {"appendonly": "yes", "maxmemory-policy": "noeviction"}


def test_the_training_image_holds_the_demo_data(stack, tmp_path):
    assert "100,004 ratings" in stack.containers["fit"].execute("reelrank-train", "demo-data", tmp_path)


def test_every_panel_gets_data_and_every_alert_names_exported_metrics(stack):
    dashboard = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())
    panels = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert wait_until(lambda: stack.query('up{job="reelrank"} == 1'))

    def all_panels_show_traffic():
        call(stack, "POST", "/predict", {"item_id": "never seen"})
        call(stack, "POST", "/events", {"events": [event("1", "5", "impression")]})
        stack.request("api", "GET", "/model")
        return all(stack.query(panel.replace("$__rate_interval", "5m")) for panel in panels)

    wait_until(all_panels_show_traffic)
    (group,) = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"]
    named = {name for rule in group["rules"] for name in re.findall(r"reelrank_\w+", rule["expr"])}
    assert {name for name in named if not stack.query(name)} == set()


def test_the_scheduled_retrainer_publishes_a_version(stack):
    events = [event("new", str(item), rating=5) for item in range(1, 20)]
    call(stack, "POST", "/events", {"events": events})
    stack.up("retrainer")
    retrainer = stack.containers["retrainer"]
    wait_until(lambda: re.search("is active|was rejected|failed", retrainer.log), 600)
    stack.stop("retrainer")
    assert len(call(stack, "GET", "/models")["versions"]) == 2, retrainer.log
    assert retrainer.process.returncode == 0


def test_a_second_start_keeps_the_model_and_the_events(stack):
    call(stack, "POST", "/events", {"events": [event("returning", "5")]})
    stack.stop("api", "redis")
    stack.up("redis", "fit", "api")
    stack.containers["api"].wait_for("service_healthy")
    assert "nothing to fit" in stack.containers["fit"].log
    assert [past["item_id"] for past in call(stack, "GET", "/users/returning")["history"]] == ["5"]
