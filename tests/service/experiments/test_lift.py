"""The verdict's statistics, on simulated traffic whose truth is known."""

import numpy as np
import pytest

from benchmarks.experiments import EQUAL, Case, first_verdicts
from reelrank.experiments.counters import BUCKETS
from reelrank.experiments.lift import Lift, lift


@pytest.mark.parametrize("case", EQUAL, ids=str)
def test_equal_sides_seldom_get_a_verdict_however_often_one_looks(case):
    assert first_verdicts(case, runs=60, users=2000, count=40).count(None) >= 57


@pytest.mark.parametrize(("gain", "verdict"), [(0.3, "better"), (-0.3, "worse")])
def test_a_real_lift_is_found(gain, verdict):
    assert first_verdicts(Case(gain=gain), runs=20, users=10_000, count=20).count(verdict) >= 18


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


@pytest.mark.parametrize(("clicks", "items"), [(300, 0), (1e15, 0), (-1e6, 0), (0, 1e6), (1e6, 1e6)])
@pytest.mark.parametrize("side", [0, 1])
def test_one_user_cannot_undo_a_verdict(side, clicks, items):
    amounts, shown = steady(0.1, 0.03, 10)
    amounts[side, 0] += clicks
    shown[side, 0] += items
    found = lift(amounts, shown)
    assert (found.verdict, found.estimate, found.capped) == ("worse", pytest.approx(-0.7, abs=0.04), 1)


def test_a_few_users_give_no_figures():
    amounts, shown = steady(0.1, 0.9, 5000)
    amounts[:, 10:] = shown[:, 10:] = 0
    assert lift(amounts, shown) == Lift()
