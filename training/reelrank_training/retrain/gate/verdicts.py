"""From the figures to a verdict, by one rule: worse than the active version by over tolerance plus chance."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from reelrank.bundle.verdict import Check, Rows, Verdict
from reelrank_training.arrays import Floats
from reelrank_training.data.table import counted
from reelrank_training.retrain.gate.comparison import Comparison, Rankings
from reelrank_training.retrain.gate.estimates import Estimate
from reelrank_training.retrain.gate.holdout import MIN_ROWS
from reelrank_training.retrain.gate.noise import MIN_PER_CLASS, Noise, find_noise

# Two fits of the same data differ, so each figure may be worse by a share of the active version's.
# The errors are log loss, RMSE and 1 - AUC.
ERROR_TOLERANCE, NDCG_TOLERANCE, COVERAGE_TOLERANCE = 0.03, 0.05, 0.5
# On rows that they have trained on, fits also differ in how much they have memorised.
OLDER_ERROR_TOLERANCE, OLDER_NDCG_TOLERANCE = 0.05, 0.25
MIN_RANKED_USERS = 20

NDCG, COVERAGE = "ndcg@10", "coverage"
LABELS = {"log_loss": "Log loss", "auc": "AUC", "rmse": "RMSE", NDCG: "NDCG@10", COVERAGE: "Coverage"}
_PLACES = {"new": "", "live": " in the replay", "older": " on older rows"}


def _check(rows: Rows, measure: str, ours: Estimate, theirs: Estimate, tolerance: float) -> Check:
    loss = ours - theirs if measure in ("log_loss", "rmse") else theirs - ours
    scale = 1 - theirs.value if measure == "auc" else theirs.value
    return Check(rows, measure, ours.value, theirs.value, loss.value, tolerance * scale + loss.chance)


def _is_clearly_better(check: Check) -> bool:
    return -check.loss > check.allowance


def _probability_checks(rows: Rows, judged: Comparison, tolerance: float) -> Iterator[Check]:
    found = judged.predictions
    if found.familiar.sum() < MIN_ROWS:
        return
    pair = [one.where(found.familiar) for one in (found.candidate, found.active)]
    users, clicked, figures = found.users[found.familiar], pair[0].clicked, {}
    # A constant is calibrated and of no use, so it has only an AUC of 0.5 to defend.
    if judged.active_predicts:
        figures["log_loss"] = [Estimate.mean(one.log_losses(), users) for one in pair]
    if rows == "new" and min(clicked.sum(), (~clicked).sum()) >= MIN_PER_CLASS:
        figures["auc"] = [Estimate.auc(clicked, one.probability, users) for one in pair]
    errors = [one.expected_rating - one.rating for one in pair]
    if judged.active_predicts and (rated := ~np.isnan(errors).any(0)).any():
        figures["rmse"] = [Estimate.root_mean_square(one[rated], users[rated]) for one in errors]
    for measure, (ours, theirs) in figures.items():
        yield _check(rows, measure, ours, theirs, tolerance)


def _ranking_checks(rows: Rows, found: Rankings, tolerance: float) -> Iterator[Check]:
    if len(np.unique(found.users)) < MIN_RANKED_USERS:
        return
    pair = found.candidate, found.active
    ours, theirs = (Estimate.mean(one.ndcg, found.users) for one in pair)
    yield (ndcg := _check(rows, NDCG, ours, theirs, tolerance))
    # Narrower lists are no harm if they are clearly better.
    if not _is_clearly_better(ndcg):
        ours, theirs = (Estimate.exact(one.figures()[COVERAGE]) for one in pair)
        yield _check(rows, COVERAGE, ours, theirs, COVERAGE_TOLERANCE)


def _faults(checks: Iterable[Check]) -> list[str]:
    return [
        f"{LABELS[one.measure]}{_PLACES[one.rows]} is {one.candidate:.3f}, "
        f"against the active version's {one.active:.3f}."
        for one in checks
        if not one.passed
    ]


def _trails_most_liked(found: Rankings, against_active: Check) -> Iterator[str]:
    ours, popular = (Estimate.mean(one.ndcg, found.users) for one in (found.candidate, found.most_liked))
    # Rejecting a clear improvement would keep a version that trails most-liked by even more.
    if not (_check("live", NDCG, ours, popular, NDCG_TOLERANCE).passed or _is_clearly_better(against_active)):
        yield f"NDCG@10 is {ours.value:.3f}, against most-liked's {popular.value:.3f}."


def _describe(noise: Noise) -> str:
    found = noise.shortfall
    remedy = (
        f"If they are a flood, leave them out with --ignore {noise.period}"
        if noise.period
        else "They are in the source files."
    )
    return (
        f"New labels look like noise: on {counted(len(found.rows), 'held-out row')} the active version's AUC "
        f"is {found.active.value:.3f} where {found.promised:.3f} was to be expected, and the candidate's is "
        f"{found.candidate.value:.3f}. {remedy}"
    )


def judge_new(judged: Comparison, arrivals: Floats, active: str, rows: int) -> Verdict:
    """`arrivals` are those of all new rows, held out or not."""
    ranked = list(_ranking_checks("live", judged.rankings, NDCG_TOLERANCE))
    checks, noise = (
        (*_probability_checks("new", judged, ERROR_TOLERANCE), *ranked),
        find_noise(judged.predictions, arrivals),
    )
    faults = [*_faults(checks), *(_trails_most_liked(judged.rankings, ranked[0]) if ranked else ())]
    if noise and noise.familiar:
        faults = [_describe(noise)]
    reason = f"No worse than the active version on {counted(rows, 'held-out row')}." if checks else ""
    if not ranked:
        reason += " Too few users liked something unprompted to judge the ranking on new rows."
    reason = " ".join(faults) or reason.strip()
    if noise and not noise.familiar:
        # They are not what the probabilities are about, so only the harm that they do can reject them.
        reason += f" Warning: {_describe(noise)}"
    return Verdict(not faults, reason, active, rows, judged.figures(), checks)


def too_few_to_judge(new_rows: int, active: str) -> Verdict:
    return Verdict(True, f"{counted(new_rows, 'new row')}, too few to judge by.", active, 0)


def judge_older(verdict: Verdict, judged: Comparison, validated: Mapping[str, float], rows: int) -> Verdict:
    """`validated` are the active version's figures on rows that it had not trained on.

    Both have trained on these rows. Up to that figure, a larger error may be only less memorising.
    """
    # Where tastes have changed, what is clearly won on new rows may be lost on older ones.
    won = {one.measure for one in verdict.checks if _is_clearly_better(one)}
    checks = [
        replace(one, allowance=max(one.allowance, validated.get(one.measure, 0) - one.active))
        for one in _probability_checks("older", judged, OLDER_ERROR_TOLERANCE)
        if one.measure not in won
    ]
    checks += _ranking_checks("older", judged.rankings, OLDER_NDCG_TOLERANCE)
    faults = " ".join(_faults(checks))
    passed = f"No harm on {counted(rows, 'older row')}. {verdict.reason}" if checks else verdict.reason
    return replace(verdict, passed=not faults, reason=faults or passed, checks=(*verdict.checks, *checks))


def with_evidence(verdict: Verdict) -> Verdict:
    """No version passes for want of a check."""
    if verdict.checks or not verdict.passed:
        return verdict
    reason = f"There is too little to judge by: the gate needs {MIN_ROWS} labelled rows, held out or older."
    return replace(verdict, passed=False, reason=reason)
