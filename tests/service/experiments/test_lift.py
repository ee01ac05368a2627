"""The verdict's statistics, on simulated traffic whose truth is known."""

import numpy as np
import pytest

from reelrank.experiments.counters import BUCKETS
from reelrank.experiments.lift import Lift, lift

USERS, LOOKS = 5000, 40


def looks(seed, share, gain=0.0, per_item=True, money=False):
    """Users differ widely in how often they come and how readily they click, and come back."""
    rng = np.random.default_rng(seed)
    visits, appetite = rng.lognormal(-3, 1.5, USERS), rng.beta(1, 15, USERS)
    side = (rng.random(USERS) < share).astype(int)
    cells = side * BUCKETS + rng.integers(BUCKETS, size=USERS)
    amounts, shown = np.zeros((2, 2, BUCKETS))
    for _ in range(LOOKS):
        items = 10 * rng.poisson(visits)
        here = np.flatnonzero(items)
        clicks = rng.binomial(items[here], appetite[here] * (1 + gain * side[here]))
        earned = clicks * rng.lognormal(3, 1, len(here)) if money else clicks
        np.add.at(amounts.reshape(-1), cells[here], earned)
        np.add.at(shown.reshape(-1), cells[here], items[here])
        yield lift(amounts, shown if per_item else np.outer([1 - share, share], np.ones(BUCKETS)))


def first_verdict(*arguments, **options):
    return next((one.verdict for one in looks(*arguments, **options) if one.verdict != "too early"), None)


@pytest.mark.parametrize(
    ("share", "options"), [(0.5, {}), (0.1, {}), (0.1, {"money": True}), (0.1, {"per_item": False})]
)
def test_equal_sides_seldom_get_a_verdict_however_often_one_looks(share, options):
    assert sum(first_verdict(seed, share, **options) is not None for seed in range(60)) <= 3


@pytest.mark.parametrize(("gain", "verdict"), [(0.6, "better"), (-0.4, "worse")])
def test_a_real_lift_is_found(gain, verdict):
    assert sum(first_verdict(seed, 0.5, gain) == verdict for seed in range(20)) >= 16


def steady(control, treatment, items):
    rng = np.random.default_rng(0)
    shown = np.full((2, BUCKETS), float(items))
    amounts = rng.binomial(items, [[control], [treatment]], shown.shape).astype(float)
    # Only the scatter is left to chance.
    return amounts + (items * np.array([control, treatment]) - amounts.mean(1))[:, None], shown


def test_the_traffic_that_it_asks_for_brings_a_verdict():
    early = lift(*steady(0.1, 0.105, 50))
    assert (early.verdict, early.estimate) == ("too early", pytest.approx(0.05))
    needed = 50 * (1 + early.more_traffic)
    assert lift(*steady(0.1, 0.105, int(0.7 * needed))).verdict == "too early"
    assert lift(*steady(0.1, 0.105, int(1.3 * needed))).verdict == "better"


def test_more_dislikes_are_worse():
    assert lift(*steady(0.1, 0.2, 50), less_is_better=True).verdict == "worse"


def test_a_side_without_a_single_click_is_worse():
    assert lift(*steady(0.1, 0, 50)).verdict == "worse"


def test_one_user_cannot_decide_it():
    amounts, shown = steady(0.1, 0.1, 50)
    amounts[1, 0] += 100_000
    assert lift(amounts, shown).verdict == "too early"


def test_a_few_users_give_no_figures():
    amounts, shown = steady(0.1, 0.9, 5000)
    amounts[:, 10:] = shown[:, 10:] = 0
    assert lift(amounts, shown) == Lift()
