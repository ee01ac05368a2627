"""`retrain --auto`: a canary's verdict decides what becomes of it."""

import pytest
from msgspec.structs import replace

from reelrank.cli import models
from reelrank.errors import ConfigError
from reelrank.experiments.counters import count
from reelrank.store.base import Write
from reelrank_training.retrain.settings import Ending
from tests.harness import publish_variant
from tests.training.retrain.installation import logged

AUTO = {"share": 50, "auto": True}


def add_traffic(site, canary_clicks, active_clicks):
    """Counted as a worker would. The entries are impressions that are too recent to train on."""
    running, entry = site.registry.state().running, logged(1, 1, "impression")
    tallies = {}
    for user in range(600):
        clicks = (active_clicks, canary_clicks)[user % 2] + user % 3
        amounts = {"impression": 100, "positive": clicks}
        tallies |= count(running, replace(entry, user_id=str(user)), amounts, in_canary=user % 2)
    site.with_store(lambda store: store.append([Write(entry, tallies=tallies)]))


def test_a_version_that_passes_is_a_canary_until_its_verdict_comes(site):
    first = site.registry.active()
    site.log(logged(1, 1))
    assert site.retrain(**AUTO) == Ending.DONE
    canary = site.registry.state().canary
    site.log(logged(2, 2))
    assert site.retrain(**AUTO) == Ending.DONE
    assert "still being judged" in site.output
    assert site.registry.state().serving == site.registry.versions() == [first, canary]

    add_traffic(site, 15, 10)
    assert site.retrain(**AUTO, impression_wait=600) == Ending.DONE
    state = site.registry.state()
    assert state.serving == [canary, site.newest_version()]
    assert state.history[-2].reason.startswith("By positive: better, +4")


@pytest.mark.parametrize(
    ("automatic", "clicks", "days", "outcome"),
    [
        (True, 5, 7, "rolled back"),
        (True, 5, 0, "rolled back"),
        (True, 10, 0, "promoted"),
        (True, 10, 7, None),
        (False, 5, 0, None),
    ],
)
def test_what_becomes_of_a_canary(site, automatic, clicks, days, outcome):
    first, canary = site.registry.active(), publish_variant(site.registry)
    site.registry.promote(canary, 50, automatic=automatic)
    add_traffic(site, clicks, 10)
    assert site.retrain(**AUTO, auto_days=days, impression_wait=600) == Ending.DONE
    state = site.registry.state()
    assert (state.experiments[0].outcome, state.active) == (
        outcome,
        canary if outcome == "promoted" else first,
    )
    assert not state.held


def test_a_goal_that_nothing_could_count_towards_is_refused(site):
    site.log(logged(1, 1))
    with pytest.raises(ConfigError, match=r"--goal bought: choose from positive, click, .*click\.value"):
        site.retrain(**AUTO, goal="bought")
    version = publish_variant(site.registry)
    with pytest.raises(ConfigError, match="--goal clicks"):
        models.promote(version, 50, goal="clicks", home=site.home)
    models.promote(version, 50, goal="Click.Value", home=site.home)
    assert site.registry.state().canary_experiment.goal == "click.value"
