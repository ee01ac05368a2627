"""Changes to state.json: their history, and commands that run at once."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from reelrank.errors import ConflictError
from reelrank.registry import Registry
from reelrank.state import Experiment, State
from tests.harness import publish_variant


@pytest.fixture
def registry(home):
    return Registry.at(home)


def check_that_no_change_is_lost(registry, other):
    """`other` is a second client of the same registry."""
    first, second = registry.active(), publish_variant(registry)

    def overtaken(state):
        if state.active == first:
            other.promote(second)
        return state.with_started(Experiment("variant", "reelrank", "old"))

    state = registry.change(overtaken)
    assert (state.active, [one.control for one in state.running]) == (second, ["old"])
    assert other.state() == state

    def add(number):
        (registry, other)[number % 2].update("numbers", lambda text: (text or b"") + b" %d" % number)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(24)))
    assert sorted(map(int, registry.read("numbers").split())) == list(range(24))
    assert (registry.create("once", b"a"), other.create("once", b"b")) == (True, False)
    assert registry.read("once") == b"a"


def test_no_change_is_lost_in_a_folder(registry, home):
    check_that_no_change_is_lost(registry, Registry.at(home))


def test_two_rollbacks_from_one_state_go_back_one_step(registry):
    second, third = publish_variant(registry), publish_variant(registry)
    registry.promote(second)
    seen = registry.promote(third)
    registry.rollback(seen=seen)
    with pytest.raises(ConflictError):
        registry.rollback(seen=seen)
    assert registry.active() == second


def test_the_history_tells_each_change_and_how_each_experiment_ended(registry):
    first, second, third = registry.active(), publish_variant(registry), publish_variant(registry)
    registry.promote(second, 10)
    registry.promote(second, 10, goal="purchase")
    registry.promote(second, 50)
    registry.rollback("worse")
    registry.promote(third, 10)
    registry.promote(third)
    state = registry.rollback()
    assert [(one.action, one.version, one.replaced, one.share) for one in state.history] == [
        ("promotion", first, None, 100),
        ("canary", second, None, 10),
        ("canary", second, second, 50),
        ("rollback", first, second, 100),
        ("canary", third, None, 10),
        ("promotion", third, first, 100),
        ("rollback", first, third, 100),
    ]
    assert state.history[3].reason == "worse"
    assert [(one.treatment, one.control, one.goal, one.outcome) for one in state.experiments] == [
        (second, first, "purchase", "replaced"),
        (second, first, "positive", "rolled back"),
        (third, first, "positive", "promoted"),
    ]


def test_the_state_stays_small():
    state = State(active="0").with_started(Experiment("variant", "reelrank", "old"))
    for number in range(1, 300):
        state = state.with_canary(Experiment("canary", str(number), state.active, 10), "")
        state = state.promoted(str(number), "")
    assert (len(state.history), len(state.previous), len(state.experiments)) == (100, 20, 22)
    assert state.variant_experiment("old")


def test_the_first_release_and_this_one_read_each_others_state(registry):
    canary = publish_variant(registry)
    registry.promote(canary, 10)
    stored = json.loads(registry.read("state.json"))
    released = {
        "format_version": 1,
        "active": registry.active(),
        "canary": canary,
        "share": 10,
        "previous": [],
    }
    assert released.items() <= stored.items()

    registry.write("state.json", json.dumps(released).encode())
    experiment = registry.state().canary_experiment
    assert (experiment.treatment, experiment.share, experiment.started) == (canary, 10, None)
    assert registry.rollback().experiments[0].id == experiment.id
