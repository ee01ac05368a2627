"""The gate's statistics, on made-up predictions whose truth is known."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from reelrank_training.evaluate.metrics import RankOutcomes, RowOutcomes
from reelrank_training.retrain.gate.comparison import Comparison, Predictions, Rankings
from reelrank_training.retrain.gate.estimates import Estimate
from reelrank_training.retrain.gate.holdout import MAX_PREDICTED, MAX_REPLAYED, hold_out
from reelrank_training.retrain.gate.verdicts import judge_new, judge_older, too_few_to_judge, with_evidence
from reelrank_training.retrain.ignored import parse_period

ROWS, USERS = 3000, 200


class World:
    """Both models know the true logits but for a small error, until a test says otherwise."""

    def __init__(self, seed=0, spread=1.5):
        self.rng = rng = np.random.default_rng(seed)
        self.truth = rng.normal(0, spread, ROWS)
        self.active, self.candidate = (self.truth + rng.normal(0, spread / 8, ROWS) for _ in range(2))
        self.users = rng.integers(USERS, size=ROWS)
        self.arrivals = np.arange(ROWS, dtype=float)
        self.familiar, self.familiar_rows, self.rating_error = True, ROWS, 0
        self.askers = np.arange(USERS)
        self.items = {"candidate": 50, "active": 50, "most_liked": 1}
        self.ndcg = {"candidate": 0.3, "active": 0.3, "most_liked": 0.1}

    def comparison(self):
        clicked, ratings = self.rng.random(ROWS) < expit(self.truth), self.truth + self.rng.normal(size=ROWS)
        rows = (
            RowOutcomes(clicked, expit(logits), ratings, logits + error)
            for logits, error in ((self.candidate, self.rating_error), (self.active, 0))
        )
        hits = {name: self.rng.binomial(4, mean, USERS) / 4 for name, mean in self.ndcg.items()}
        rankings = {
            name: RankOutcomes(one, one, [[user % self.items[name]] for user in range(USERS)], 100)
            for name, one in hits.items()
        }
        familiar = np.arange(ROWS) < self.familiar_rows if self.familiar else np.zeros(ROWS, bool)
        return Comparison(
            Predictions(self.users, self.arrivals, familiar, *rows), Rankings(self.askers, **rankings)
        )

    def verdict(self):
        return judge_new(self.comparison(), self.arrivals, "active", ROWS)

    def flood(self, rows):
        self.truth[rows] = 0
        self.candidate *= 0.5
        return self


def test_equally_good_candidates_are_seldom_rejected():
    assert sum(World(seed).verdict().passed for seed in range(40)) >= 38


@pytest.mark.parametrize("familiar", [True, False])
def test_a_flood_is_found_although_the_candidate_has_the_better_log_loss(familiar):
    world = World().flood(slice(None))
    world.familiar = familiar
    verdict = world.verdict()
    assert verdict.figures["candidate"]["log_loss"] < verdict.figures["active"]["log_loss"]
    # Labels of another kind are not what the probabilities are about: they get a warning.
    assert verdict.passed != familiar
    assert "noise" in verdict.reason


def test_a_flood_interleaved_with_real_rows_is_rejected():
    assert "noise" in World().flood(slice(None, None, 2)).verdict().reason


def test_a_flood_from_a_single_user_is_rejected():
    world = World().flood(slice(None))
    world.users[:] = 0
    assert "noise" in world.verdict().reason


def test_inverted_labels_are_rejected_although_the_candidate_beats_the_active_version():
    world = World()
    world.truth *= -1
    world.candidate = world.rng.normal(0, 0.1, ROWS)
    verdict = world.verdict()
    assert verdict.figures["candidate"]["auc"] > verdict.figures["active"]["auc"] + 0.2
    assert "noise" in verdict.reason


def test_a_burst_among_real_rows_is_found_and_dated():
    period = parse_period(World().flood(slice(1000, 1400)).verdict().reason.split("--ignore ")[1])
    assert (period.start, period.end) == pytest.approx((1000, 1400), abs=60)


def test_noise_in_the_sources_is_not_blamed_on_events():
    world = World().flood(slice(None))
    world.arrivals[:] = np.nan
    assert "source files" in world.verdict().reason


def test_drift_that_the_candidate_has_learned_passes():
    world = World()
    world.truth = world.rng.permutation(world.truth)
    world.candidate = (world.candidate + world.truth) / 2
    assert world.verdict().passed


def test_a_burst_is_found_amid_drift():
    world = World()
    world.truth = world.rng.permutation(world.truth)
    world.candidate = (world.candidate + world.truth) / 2
    world.truth[:1200] = 0
    assert "noise" in world.verdict().reason


def test_a_new_click_rate_is_not_noise():
    world = World()
    world.truth -= 3
    world.candidate -= 2
    assert world.verdict().passed


def test_rows_that_are_hard_to_tell_apart_are_not_noise():
    verdict = World(spread=0.2).verdict()
    assert verdict.figures["active"]["auc"] < 0.6
    assert verdict.passed


@pytest.mark.parametrize("familiar", [True, False])
def test_less_is_expected_on_another_kind_of_label(familiar):
    world = World()
    world.truth *= 0.3
    world.familiar = familiar
    assert ("noise" in world.verdict().reason) == familiar


def test_a_worse_click_model_is_rejected():
    blurred, shifted = World(), World()
    blurred.candidate += blurred.rng.normal(0, 1, ROWS)
    shifted.candidate += 1
    assert "AUC" in blurred.verdict().reason
    assert shifted.verdict().reason.startswith("Log loss")


@pytest.mark.parametrize(
    ("ndcg", "fault"),
    [
        ({"candidate": 0.15}, "the active version's"),
        ({"most_liked": 0.5}, "most-liked's"),
        ({"active": 0.1, "most_liked": 0.5}, None),
    ],
)
def test_a_worse_ranking_is_rejected(ndcg, fault):
    world = World()
    world.ndcg |= ndcg
    verdict = world.verdict()
    assert verdict.passed == (fault is None)
    assert (fault or "No worse") in verdict.reason


def test_worse_ratings_calibration_and_coverage_are_each_rejected():
    off, overconfident, narrow = World(), World(), World()
    off.rating_error = 0.5
    overconfident.candidate *= 2
    narrow.items["candidate"] = 10
    assert off.verdict().reason.startswith("RMSE is")
    assert overconfident.verdict().reason.startswith("Log loss is")
    assert narrow.verdict().reason == "Coverage in the replay is 0.100, against the active version's 0.500."


@pytest.mark.parametrize(("ndcg", "passed"), [(0.4, True), (0.15, False)])
def test_a_version_without_a_log_defends_only_its_ranking(ndcg, passed):
    world = World()
    world.active[:], world.ndcg["candidate"] = 0, ndcg
    world.candidate += 3
    judged = world.comparison()._replace(active_predicts=False)
    assert judge_new(judged, world.arrivals, "active", ROWS).passed == passed


def test_a_candidate_that_falls_behind_in_the_replay_is_rejected():
    world = World(1)
    world.ndcg["candidate"], world.askers = 0.15, np.arange(USERS) // 2
    assert world.verdict().reason.startswith("NDCG@10 in the replay")


def on_older(new, older, **validated):
    return judge_older(new.verdict(), older.comparison(), validated, ROWS)


def test_harm_on_older_rows_counts_unless_it_is_won_back_on_new_ones():
    older, drifted, misranked = World(1), World(3), World(5)
    older.candidate += 1
    drifted.active -= 1.5
    misranked.ndcg["candidate"] = 0.1
    assert on_older(World(2), older).reason.startswith("Log loss on older rows")
    assert on_older(World(2), misranked).reason.startswith("NDCG@10 on older rows")
    assert on_older(drifted, older).passed
    assert on_older(World(2), World(4)).passed


def test_a_version_that_has_memorised_its_rows_does_not_keep_out_every_later_one():
    older = World(1)
    older.truth, older.active = 3 * older.truth, 3 * older.active
    assert not on_older(World(2), older).passed
    assert on_older(World(2), older, log_loss=0.5, rmse=3.3).passed


def test_no_version_passes_on_too_little_evidence():
    few = World()
    few.familiar_rows, few.askers = 3, np.arange(USERS) % 3
    verdict = with_evidence(judge_older(too_few_to_judge(1, "active"), few.comparison(), {}, 3))
    assert not verdict.passed and "too little to judge by" in verdict.reason
    assert with_evidence(judge_older(too_few_to_judge(1, "active"), World().comparison(), {}, ROWS)).passed


def held_out(users, items, new=None, **columns):
    table, everything = pa.table({"user_id": users, "item_id": items, **columns}), np.ones(len(users), bool)
    return hold_out(table, everything, everything if new is None else new, salt=1)


def test_one_users_late_flood_neither_fills_the_replay_nor_has_over_a_hundredth_of_the_rows_judged():
    users = [str(number // 5) for number in range(2000)] + ["heavy"] * 3000
    found = held_out(users, np.arange(5000).astype(str), timestamp=np.arange(5000.0))
    assert found.judged[2000:].sum() == 10
    assert found.latest[:2000].sum() == pytest.approx(500, abs=25)
    assert (np.diff(found.latest.astype(int)) >= 0).all()
    assert (found.judged[:2000] == found.held[:2000]).all()


def test_the_auc_and_its_error_match_resampling_users():
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(100), 10)
    scores = np.round(rng.normal(size=100)[users] + rng.normal(size=1000) / 3, 1)
    clicked = rng.random(1000) < expit(scores + 2 * rng.normal(size=100)[users])
    weights = (np.bincount(rng.integers(100, size=100), minlength=100)[users] for _ in range(200))
    resampled = [roc_auc_score(clicked, scores, sample_weight=one) for one in weights]
    estimate = Estimate.auc(clicked, scores, users)
    assert estimate.value == pytest.approx(roc_auc_score(clicked, scores))
    assert estimate.error == pytest.approx(np.std(resampled), rel=0.15)


def test_only_new_rows_are_held_out_and_a_pair_stays_together():
    numbers = np.arange(500_000)
    columns = (numbers // 2).astype(str), ["1"] * len(numbers)
    found = held_out(*columns, numbers >= 1000, timestamp=(numbers // 2).astype(float))
    assert not found.held[:1000].any()
    assert (found.held[::2] == found.held[1::2]).all()
    assert (found.judged.sum(), found.latest.sum()) == (pytest.approx(MAX_PREDICTED, rel=0.05), MAX_REPLAYED)
    assert not held_out(*columns, numbers < 40).judged.any()
