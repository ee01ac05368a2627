"""A run's record, wherever a person may look for it."""

import json

import pytest

from reelrank.state import Experiment, State
from reelrank_training.retrain.settings import Ending
from tests.harness import Server, run, wait_until


def test_a_run_that_a_data_check_stops_shows_everywhere_until_the_data_is_mended(site, tmp_path):
    def stuck():
        return "reelrank_retrain_needs_attention 1.0" in server.http.get("/metrics").text

    items = site.with_own_files(tmp_path / "data").files.items
    sound = items.read_text()
    with Server(site.home) as server:
        assert not stuck()
        items.write_text(sound.replace("genres", "kinds"))
        assert site.retrain() == Ending.REJECTED
        wait_until(stuck)
        assert 'last_run_timestamp_seconds{outcome="bad data"}' in server.http.get("/metrics").text
        models = server.get("/models")
        (record,) = models["runs"]
        assert models["needs_attention"] and "--accept item.genres" in record["reason"]
        assert json.loads(run("reelrank", "models", "history", "--json", home=site.home).stdout)["runs"] == [
            record
        ]
        assert "bad data" in run("reelrank", "models", "history", home=site.home).stdout

        items.write_text(sound)
        assert site.retrain() == Ending.DONE
        wait_until(lambda: not stuck())


CANARY = Experiment("canary", "c", "b", 10)


@pytest.mark.parametrize(
    ("step", "held"),
    [
        (lambda state: state.rolled_back("a", "", automatic=False), True),
        (lambda state: state.promoted("a", ""), True),
        (lambda state: state.with_canary(CANARY, "").promoted("b", ""), True),
        (lambda state: state.with_canary(CANARY, "").rolled_back("b", "", automatic=False), True),
        (lambda state: state.with_canary(CANARY, "").rolled_back("b", "", automatic=True), False),
        (lambda state: state.rolled_back("a", "", automatic=False).promoted("b", ""), False),
        (lambda state: state.rolled_back("a", "", automatic=False).with_canary(CANARY, ""), False),
        (lambda state: state.promoted("c", ""), False),
    ],
)
def test_any_way_back_that_a_person_takes_holds_promotions_until_they_go_forward(step, held):
    assert step(State().promoted("a", "").promoted("b", "")).held == held
