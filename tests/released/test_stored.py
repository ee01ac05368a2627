"""What the first release stored opens today, and gives the replies that it gave then."""

import json
import math

import pytest

from tests.harness import wait_until
from tests.released.installation import REPLIES, Installation, ask

RECORDED = json.loads(REPLIES.read_text(encoding="utf-8"))
# Float32 sums differ this much between processors.
ROUNDING = 2e-4
SIMILARITY_DRIFT = 0.02


def differences(then, now, where="reply"):
    """A reply may gain fields. What it had must be equal."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name, value in then.items():
            yield from differences(value, now.get(name, "<absent>"), f"{where}.{name}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for at, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{where}[{at}]")
    elif isinstance(then, float) and isinstance(now, int | float):
        if not math.isclose(then, now, rel_tol=0, abs_tol=ROUNDING):
            yield f"{where} was {then}, and is {now}"
    elif then != now:
        yield f"{where} was {then!r}, and is {now!r}"


def similarity_differences(then, now):
    """Scores may drift a little, which can swap neighbours and change the last ones."""
    found = {item["item_id"]: item for item in now["items"]}
    yield from differences({**then, "items": len(then["items"])}, {**now, "items": len(found)})
    for item in then["items"]:
        if today := found.get(item["item_id"]):
            yield from differences({**item, "score": today["score"]}, today, item["item_id"])
            if abs(item["score"] - today["score"]) > SIMILARITY_DRIFT:
                yield f"{item} now scores {today['score']}"
        elif item["score"] - then["items"][-1]["score"] > 2 * SIMILARITY_DRIFT:
            yield f"{item} is gone"


def assert_same_replies(server, exchanges):
    problems = []
    for then in exchanges:
        now = ask(server, *then["request"])
        if "/similar" in then["request"][1] and then["status"] == now["status"] == 200:
            found = similarity_differences(then["reply"], now["reply"])
        else:
            found = differences(then, now, "")
        problems += [f"{then['request']}: {problem}" for problem in found]
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("name", RECORDED)
def test_it_answers_as_it_did(name, tmp_path):
    with Installation.unpacked(name, tmp_path) as installation, installation.serve() as server:
        wait_until(lambda: not server.get("/readyz")["degraded"])
        assert_same_replies(server, RECORDED[name]["reads"] + RECORDED[name].get("repeats", []))


def test_what_its_bundle_cannot_do_says_to_retrain(tmp_path):
    with Installation.unpacked("embedded", tmp_path) as installation, installation.serve() as server:
        for field, value in {"order_by": "trending", "goes_with": ["1"], "explore": 0.1}.items():
            reply = server.http.post("/rank", json={field: value})
            assert (reply.status_code, reply.json()["field"]) == (422, field)
            assert "retrain" in reply.json()["detail"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["embedded", "redis"])
def test_it_can_be_retrained_from_and_rolled_back_to(name, tmp_path):
    with Installation.unpacked(name, tmp_path) as installation:
        state = json.loads((installation.home / "models" / "state.json").read_text())
        installation.run("reelrank-train", "retrain", "--impression-wait", 0)
        with installation.serve() as server:
            model = server.get("/model")
            assert model["model_version"] != state["active"]
            assert not list(differences(RECORDED[name]["retrained_counts"], model["counts"]))
            offered = server.top(user_id="nobody", k=1000)
            assert "new/é 1" in offered and not {"10", "11"} & set(offered)
            users = [one for one in RECORDED[name]["reads"] if one["request"][1].startswith("/users/")]
            assert_same_replies(server, users)

            installation.run("reelrank", "models", "rollback")
            server.wait_for_version(state["active"])
            assert_same_replies(server, RECORDED[name]["reads"] + RECORDED[name]["repeats"][:2])

            installation.run("reelrank", "models", "rollback")
            server.wait_for_version(state["previous"][-1])
            assert len(server.top(user_id="1")) == 10
