"""What a release stored opens today. Rankings may change their scores and order, but not get worse."""

import json
import math
import re

import pytest

from reelrank.registry import Registry
from tests.harness import wait_until
from tests.released.installation import Installation, ask, ndcg, recorded
from tests.released.release import FIRST, RELEASES, SECOND
from tests.released.rules import ROUNDING, assert_obeys, assert_obeys_every_rule

RECORDED = {release: json.loads(recorded(release).read_text(encoding="utf-8")) for release in RELEASES}
KEPT_NDCG = 0.95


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


def list_differences(body, then, now):
    """As many items, and of those in both lists the same titles and probabilities."""
    found = {item["item_id"]: item for item in now["items"]}
    # `unknown` depends on which items are listed.
    yield from differences(
        then | {"items": len(then["items"]), "unknown": 0}, now | {"items": len(found), "unknown": 0}
    )
    for item in then["items"]:
        kept = {name: item[name] for name in ("title", "probability") if name in item}
        if item["item_id"] in found or "candidates" in body:
            yield from differences(kept, found.get(item["item_id"]), item["item_id"])
    if body.get("order_by") == "probability":
        yield from differences(*([item["probability"] for item in one["items"]] for one in (then, now)))


def assert_same_replies(server, exchanges):
    problems = []
    for then in exchanges:
        _, path, body = then["request"]
        now = ask(server, *then["request"])
        if (path == "/rank" or "/similar" in path) and then["status"] == now["status"] == 200:
            found = list_differences(body or {}, then["reply"], now["reply"])
            if body:
                assert_obeys(server, body, now["reply"]["items"])
        elif path.startswith("/items?query=") and now["status"] == 200:
            # Near matches may follow the titles that hold every word.
            first = now["reply"]["items"][: len(then["reply"]["items"])]
            found = [f"{one} is not among the first" for one in then["reply"]["items"] if one not in first]
        else:
            found = differences(then, now, "")
        problems += [f"{then['request']}: {problem}" for problem in found]
    assert not problems, "\n".join(problems)


def assert_ranks_for_every_purpose(server, visit, release):
    """A bundle of format 1 has no counts and no baskets, so it may ask for a retrain instead."""
    for field, value in {"order_by": "trending", "goes_with": ["21"], "explore": 0.3}.items():
        request = visit | {field: value, "filter": {"price": {"min": 30}}}
        reply = server.http.post("/rank", json=request)
        if release == FIRST and reply.status_code == 422:
            assert reply.json()["field"] == field and "retrain" in reply.json()["detail"]
        else:
            assert len(reply.json()["items"]) == 10
            assert_obeys(server, request, reply.json()["items"])


@pytest.mark.parametrize(("release", "name"), [(one, name) for one in RELEASES for name in RECORDED[one]])
def test_it_answers_as_it_did(release, name, tmp_path):
    then = RECORDED[release][name]
    with Installation.unpacked(name, tmp_path, release) as installation, installation.serve() as server:
        wait_until(lambda: not server.get("/readyz")["degraded"])
        assert_same_replies(server, then["reads"])
        if "held_out" in then:
            assert ndcg(server, then["held_out"]) >= KEPT_NDCG * then["ndcg@10"]
        assert_same_replies(server, then.get("repeats", []))
        visit = {field: then["reads"][0]["request"][2][field] for field in ("user_id", "timestamp")}
        assert_obeys_every_rule(server, visit)
        assert_ranks_for_every_purpose(server, visit, release)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["embedded", "redis"])
@pytest.mark.parametrize("release", RELEASES)
def test_it_can_be_retrained_from_and_rolled_back_to(release, name, tmp_path):
    then = RECORDED[release][name]
    with Installation.unpacked(name, tmp_path, release) as installation:
        state = json.loads((installation.home / "models" / "state.json").read_text())
        said = installation.run("reelrank-train", "retrain", "--impression-wait", 0).stdout
        # Half of the events are in the active version already, and must not be held out as new ones.
        new, logged = (
            int(re.search(rf"([\d,]+) {what}", said)[1].replace(",", ""))
            for what in ("new rows", "from events")
        )
        assert new < 0.6 * logged
        with installation.serve() as server:
            model = server.get("/model")
            assert model["model_version"] != state["active"]
            assert not list(differences(then["retrained_counts"], model["counts"]))
            offered = server.top(user_id="nobody", k=1000)
            assert "new/é 1" in offered and not {"10", "11"} & set(offered)
            assert_same_replies(
                server, [one for one in then["reads"] if one["request"][1].startswith("/users/")]
            )

            installation.run("reelrank", "models", "rollback")
            server.wait_for_version(state["active"])
            assert_same_replies(server, then["reads"] + then["repeats"][:2])

            installation.run("reelrank", "models", "rollback")
            server.wait_for_version(state["previous"][-1])
            assert len(server.top(user_id="1")) == 10


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), [(FIRST, "indexed"), (FIRST, "untimed"), (SECOND, "orders")])
def test_unchanged_sources_hold_no_new_rows(release, name, tmp_path):
    """Otherwise the first retrain after an upgrade would take them for a broken export."""
    # Serving is also tested where training is not installed.
    from reelrank_training.retrain.fingerprint import DataFingerprint
    from reelrank_training.retrain.training_data import read_sources

    with Installation.unpacked(name, tmp_path, release) as installation:
        registry = Registry.at(installation.home)
        sources = read_sources(registry, registry.manifest(registry.active()))
        earlier = DataFingerprint.read(registry, registry.active())
        assert not DataFingerprint.of(sources, None).absent_from(earlier).any()
