"""A catalogue with descriptions, fitted with the real sentence encoder and served by two replicas."""

import random

import pytest

from tests.harness import RedisServer, Server, run, wait_until
from tests.service.search.catalogues import MODEL, STORIES
from tests.synthetic import START, write_csv

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fit_arguments(tmp_path_factory):
    folder, draw = tmp_path_factory.mktemp("stories"), random.Random(0)
    items = [
        {"item_id": f"s{at}", "title": one, "description": STORIES[one]} for at, one in enumerate(STORIES)
    ]
    log = [
        {"user_id": at % 40, "item_id": draw.choice(items)["item_id"], "timestamp": START + 3600 * at}
        for at in range(120)
    ]
    return "fit", write_csv(folder / "log.csv", log), "--items", write_csv(folder / "items.csv", items)


def test_a_model_that_cannot_be_had_stops_a_fit_before_any_training(fit_arguments, tmp_path):
    done = run(
        "reelrank-train", *fit_arguments, "--text-model", tmp_path, home=tmp_path / "home", check=False
    )
    assert done.returncode
    assert "has no onnx/model.onnx" in " ".join(done.stderr.split())
    assert "click model" not in done.stdout + done.stderr


def test_search_by_meaning_needs_no_network_and_follows_changes_on_every_replica(fit_arguments, tmp_path):
    home = tmp_path / "home"
    run("reelrank-train", *fit_arguments, "--text-model", MODEL, home=home)
    with (
        RedisServer(tmp_path / "redis") as redis,
        pytest.MonkeyPatch.context() as environment,
    ):
        environment.setenv("HF_HUB_OFFLINE", "1")
        environment.setenv("HF_HOME", str(tmp_path / "empty"))
        with Server(home, redis_url=redis.url) as server, Server(home, redis_url=redis.url) as replica:
            assert server.top(query="cats", user_id="1")[0] == "s4"
            assert server.get("/items?query=cats")["items"][0]["title"] == "Whiskers"
            assert server.http.post("/rank", json={"query": "a" * 257}).status_code == 422

            server.call("PUT", "/items/new", {"title": "Chef", "description": "Cook an Italian dinner."})
            assert server.top(similar_to=["new"])[0] == "s5"
            wait_until(lambda: replica.top(query="italian")[:1] == ["new"])

            server.call("PATCH", "/items", {"items": [{"item_id": "new", "description": "A puppy barks."}]})
            wait_until(lambda: replica.top(query="dogs")[:1] == ["new"])
            assert "new" not in replica.top(query="italian")

            server.call("DELETE", "/items/new")
            wait_until(lambda: "new" not in replica.top(query="dogs"))
