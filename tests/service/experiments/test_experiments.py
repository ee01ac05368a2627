"""Experiments on a running server."""

import asyncio
import itertools
import json
import time
from collections import Counter

import pytest
from msgspec.structs import replace

from reelrank.experiments import results
from reelrank.experiments.counters import count
from reelrank.experiments.lift import Lift
from reelrank.registry import Registry
from reelrank.state import OURS, Experiment
from reelrank.store.opening import open_store
from reelrank.store.records import Event
from tests.harness import Server, event, publish_variant, run, wait_until

USERS = [f"u{number}" for number in range(300)]


def visits(users, clicks, **fields):
    """Each user is shown ten items and clicks about `clicks` of them. The first click is worth 20."""
    events = []
    for at, user in enumerate(users):
        events += [event(user, str(item), "impression", **fields) for item in range(1, 11)]
        clicked = range(1, clicks + at % 2 + 1)
        events += [event(user, str(item), value=20 if item == 1 else None, **fields) for item in clicked]
    return events


def look(home, redis_url):
    async def work():
        async with open_store(home, redis_url) as store:
            await results.look(store, Registry.at(home))
            return await store.tallies()

    return asyncio.run(work())


@pytest.mark.slow
def test_a_canary_is_compared_over_its_own_period_and_keeps_its_verdict(home, redis_url, monkeypatch):
    registry = Registry.at(home)
    active, canary = registry.active(), publish_variant(registry)
    with Server(home, redis_url=redis_url) as server:
        # The active version's good old days must not count.
        server.send(*visits(USERS, 8, request_id=f"{active}.a"))
        registry.promote(canary, 50)
        wait_until(lambda: server.get("/model")["canary"] == canary)
        (early,) = server.get("/models")["experiments"]
        assert early["results"]["lift"]["verdict"] == "too early"
        chosen = [
            user for user in USERS if server.predict(user_id=user, item_id="1")["model_version"] == canary
        ]
        others = [user for user in USERS if user not in chosen]
        repeated = event(chosen[0], "99", event_id="sent twice", rating=1)
        server.send(*visits(chosen, 3), *visits(others, 1), repeated, repeated)
        look(home, redis_url)

        (experiment,) = server.get("/models")["experiments"]
        measures, found = experiment["results"]["measures"], experiment["results"]["lift"]
        assert (experiment["treatment"], experiment["control"]) == (canary, active)
        assert measures["click"]["control"]["shown"] == 10 * len(others)
        assert measures["click"]["control"]["rate"] == pytest.approx(0.15, abs=0.001)
        assert (found["verdict"], found["estimate"]) == ("better", pytest.approx(3.5 / 1.5 - 1, abs=0.02))
        assert measures["click.value"]["treatment"]["total"] == 20 * len(chosen)
        assert measures["click.value"]["lift"]["verdict"] == "too early"
        assert measures["rating"]["treatment"]["total"] == 1
        assert experiment["results"]["looks"][-2]["lift"] == found
        assert (
            "Verdict by positive: better, +13"
            in run("reelrank", "models", "list", home=home, redis_url=redis_url).stdout
        )

        registry.promote(canary)
        monkeypatch.setattr(results, "_SETTLED_SECONDS", 0)
        assert look(home, redis_url) == {}
        reply = server.get("/models")
        assert (reply["experiments"][0]["outcome"], reply["experiments"][0]["results"]["lift"]) == (
            "promoted",
            found,
        )
        assert [one["action"] for one in reply["history"]] == ["promotion", "canary", "promotion"]


@pytest.mark.slow
def test_another_systems_traffic_gets_the_same_verdict(home):
    with Server(home) as server:
        ours = {"request_id": server.rank()["request_id"]}
        server.send(
            *visits(USERS[:150], 3, variant="old|system"), *visits(USERS[150:], 1, **ours), *visits(USERS, 5)
        )
        (experiment,) = server.get("/models")["experiments"]
        assert (experiment["kind"], experiment["control"]) == ("variant", "old|system")
        assert experiment["results"]["lift"]["verdict"] == "worse"
        assert experiment["results"]["lift"]["estimate"] == pytest.approx(1.5 / 3.5 - 1)

        def judged_by(goal):
            run("reelrank", "models", "experiment", "old|system", "--goal", goal, home=home)
            return server.get("/models")["experiments"][0]["results"]

        # Only each user's first click has a value, and every user has one.
        assert judged_by("click.value")["lift"]["estimate"] == pytest.approx(0)
        assert "Nothing has counted as rating" in judged_by("rating")["note"]
        server.send(*(event("u1", "1", variant=f"junk {number}") for number in range(50)))
        history = json.loads(run("reelrank", "models", "history", "--json", home=home).stdout)
        assert len(history["experiments"]) == 4


@pytest.mark.slow
def test_an_event_key_starts_no_experiment_and_no_label_steers_the_terminal(home):
    label = "old\x1b]0;title\x07\x9b2J"
    with Server(home, event_keys="page", read_keys="reader") as server:

        def post(variant):
            events = [event("u", "1"), event("u", "1", variant=variant)]
            return server.http.post("/events", json={"events": events}, headers={"X-API-Key": "page"})

        assert post(label).json()["field"] == "events.1.variant"
        assert Registry.at(home).state().experiments == ()
        printed = run("reelrank", "models", "experiment", label, home=home).stdout
        assert [post(one).status_code for one in (label, OURS, "junk")] == [200, 200, 422]
        printed += run("reelrank", "models", "list", home=home).stdout
        assert printed.count(r"old\x1b]0;title\x07\x9b2J") == 3
        assert printed.replace("\n", "").isprintable()


@pytest.mark.slow
def test_an_ended_experiment_is_recorded_before_the_command_returns(home, redis_server):
    with Server(home, redis_url=redis_server.url) as server:
        # Told where the store is, the command records the result. Otherwise it waits for the server to.
        for label, url in (("first", None), ("second", redis_server.url)):
            server.send(*visits(USERS[:150], 1, variant=label), *visits(USERS[150:], 3, variant=OURS))
            if url:
                server.kill()
            done = run("reelrank", "models", "experiment", label, "--end", home=home, redis_url=url)
            assert "Verdict by positive: better, +133" in done.stdout
    redis_server.command("FLUSHALL")
    history = run("reelrank", "models", "history", home=home, redis_url=redis_server.url)
    assert history.stdout.count("Verdict by positive: better, +133") == 2


def counters(experiment, clicks, scenario=""):
    """`clicks` are by variant."""
    found = {}
    for variant, each in clicks.items():
        for at, user in enumerate(USERS):
            entry, amounts = Event("e", 0, user, "1", "click", 0, variant=variant), {"impression": 10}
            found |= count(
                [experiment], entry, amounts | {"positive": each and each + at % 2}, False, scenario
            )
    return found


@pytest.fixture
def registry(tmp_path):
    registry = Registry.at(tmp_path)
    registry.change(lambda state: replace(state, active="v").with_started(Experiment("variant", OURS, "old")))
    return registry


@pytest.mark.parametrize("labelled", [0, 0.01, 0.1])
@pytest.mark.parametrize("kind", ["positive", "impression"])
@pytest.mark.parametrize("forgetful", ["old", OURS])
def test_events_that_lack_their_label_give_a_note_and_no_verdict(registry, forgetful, kind, labelled):
    (experiment,), counted = registry.state().running, Counter()
    for variant, (at, user) in itertools.product(("old", OURS), enumerate(USERS * 2)):
        for measure, amount in {"impression": 10, "positive": 2 + at % 3}.items():
            lost = (variant, measure) == (forgetful, kind) and at >= labelled * 2 * len(USERS)
            entry = Event("e", 0, user, "1", "click", 0, variant=None if lost else variant)
            counted.update(count([experiment], entry, {measure: amount}, False))
    found = results.results(registry, experiment, counted)
    assert found.lift == found.measures["positive"].lift == Lift()
    assert "request_id" in found.note


def test_a_verdict_stands_while_an_emptied_store_counts_again(registry):
    (experiment,) = registry.state().running
    results.record(registry, counters(experiment, {"old": 4, OURS: 2}))
    few = dict(list(counters(experiment, {"old": 2}).items())[:10])
    results.record(registry, few)
    assert results.results(registry, experiment, few).lift.verdict == "worse"
    assert (
        results.results(registry, experiment, counters(experiment, {"old": 4, OURS: 8})).lift.verdict
        == "better"
    )


def test_figures_are_split_by_scenario(registry):
    (experiment,) = registry.state().running
    counted = counters(experiment, {"old": 2, OURS: 4}, "home") | counters(
        experiment, {"old": 4, OURS: 2}, "cart"
    )
    found = results.results(registry, experiment, counted)
    verdicts = {name: measures["positive"].lift.verdict for name, measures in found.scenarios.items()}
    assert (verdicts, found.lift.verdict) == ({"cart": "worse", "home": "better"}, "too early")


def test_results_stand_still_and_then_end_once_the_other_system_is_silent(registry, monkeypatch):
    (experiment,), began = registry.state().running, time.time()
    for hours, ours in ((0, 4), (2, 1), (25, 1)):
        monkeypatch.setattr(time, "time", lambda hours=hours: began + hours * 3600)
        counted = counters(experiment, {"old": 2, OURS: ours})
        results.record(registry, counted)
        assert results.results(registry, experiment, counted).lift.verdict == "better"
        assert bool(registry.state().running) == (hours < 24)


def test_the_series_of_looks_is_bounded_and_evenly_spread(registry, monkeypatch):
    monkeypatch.setattr(results, "_MAX_LOOKS", 8)
    (experiment,) = registry.state().running
    for minute in range(40):
        monkeypatch.setattr(time, "time", lambda minute=minute: 60.0 * minute)
        results.record(registry, {f"{experiment.id}|0|0||positive": minute})
    minutes = [one.at / 60 for one in results.results(registry, experiment, {}).looks]
    assert (len(minutes), minutes[0], minutes[-1]) == (8, 0, 39)
    assert max(later - earlier for earlier, later in itertools.pairwise(minutes)) <= 10
