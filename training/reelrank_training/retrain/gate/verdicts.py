"""From the figures to a verdict."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from reelrank.bundle.verdict import Check, Rows, Verdict
from reelrank_training.arrays import Floats, Ints
from reelrank_training.data.table import counted
from reelrank_training.evaluate.metrics import RankOutcomes
from reelrank_training.retrain.gate.comparison import Comparison, LiveComparison
from reelrank_training.retrain.gate.estimates import Estimate
from reelrank_training.retrain.gate.noise import MIN_PER_CLASS, Noise, find_noise

MIN_RANKED_USERS = 20
# Fits of fewer rows differ more, by the square root, up to this factor.
STEADY_ROWS, MOST_UNSTEADY = 30_000, 3
NDCG, COVERAGE = "ndcg@10", "coverage"


class Measure(NamedTuple):
    """`unseen` and `trained` are how far two fits of the same data differ by chance, on each kind of rows.

    They differ more on rows that they have trained on, which each has memorised to its own degree.
    """

    label: str
    unseen: float
    trained: float
    higher_is_better: bool = False
    # Whether `unseen` and `trained` are shares of the active version's figure.
    relative: bool = True


class Gap(NamedTuple):
    measure: str
    candidate: Estimate
    active: Estimate


MEASURES = {
    "log_loss": Measure("Log loss", 0.01, 0.05),
    "auc": Measure("AUC", 0.005, 0.015, higher_is_better=True, relative=False),
    "rmse": Measure("RMSE", 0.02, 0.03),
    "ece": Measure("Calibration error", 0.02, 0.04, relative=False),
    NDCG: Measure("NDCG@10", 0.05, 0.1, higher_is_better=True),
    COVERAGE: Measure("Coverage", 0.5, 0.5, higher_is_better=True),
}
_PLACES = {"new": "", "live": " in live time", "older": " on older rows"}


def judge(
    judged: Comparison, arrivals: Floats, active: str, rows: int, live: LiveComparison | None = None
) -> Verdict:
    """On new rows. `arrivals` are those of all of them, held out or not."""
    checks = tuple(_checks("new", chain(_label_gaps(judged), _ranking_gaps(judged.rankings)), judged))
    if live:
        checks += tuple(_checks("live", _ranking_gaps(live.rankings, live.users), judged))
    noise = find_noise(judged, arrivals)
    faults = (
        [_describe(noise)] if noise and noise.familiar else [*_faults(checks), *_trails_most_liked(judged)]
    )
    reason = " ".join(faults) or f"No worse than the active version on {counted(rows, 'held-out row')}."
    if not faults and len(judged.rankings["candidate"].ndcg) < MIN_RANKED_USERS:
        reason += " Too few users liked something unprompted to judge the ranking on them."
    if noise and not noise.familiar:
        # They are not what the probabilities are about, so only the harm that they do can reject them.
        reason += f" Warning: {_describe(noise)}"
    return Verdict(not faults, reason, active, rows, judged.figures(), checks)


def too_few_to_judge(new_rows: int, active: str) -> Verdict:
    return Verdict(True, f"{counted(new_rows, 'new row')}, too few to judge by.", active, 0)


def judge_older(verdict: Verdict, judged: Comparison, trained: bool) -> Verdict:
    """Add the checks on older rows, which both contenders have `trained` on or neither has."""
    gains = {check.measure: max(-check.loss, 0) for check in verdict.checks if check.rows == "new"}
    gaps = chain(_label_gaps(judged), _ranking_gaps(judged.rankings))
    # Where tastes have changed, what is lost on older rows is won on new ones.
    checks = [
        replace(check, allowance=check.allowance + gains.get(check.measure, 0))
        for check in _checks("older", gaps, judged, trained)
    ]
    faults = " ".join(_faults(checks))
    passed = f"{verdict.reason} No harm on {counted(len(judged.users), 'older row')}."
    return replace(verdict, passed=not faults, reason=faults or passed, checks=(*verdict.checks, *checks))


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


def _faults(checks: Iterable[Check]) -> Iterator[str]:
    for check in checks:
        if not check.passed:
            yield (
                f"{MEASURES[check.measure].label}{_PLACES[check.rows]} is {check.candidate:.3f}, "
                f"against the active version's {check.active:.3f}."
            )


def _checks(rows: Rows, gaps: Iterable[Gap], judged: Comparison, trained: bool = False) -> Iterator[Check]:
    unsteady = float(np.clip((STEADY_ROWS / judged.fitted_rows) ** 0.5, 1, MOST_UNSTEADY))
    for name, ours, theirs in gaps:
        measure = MEASURES[name]
        loss = theirs - ours if measure.higher_is_better else ours - theirs
        between_fits = (measure.trained if trained else measure.unseen) * (
            theirs.value if measure.relative else 1
        )
        between_fits *= 1 if name == COVERAGE else unsteady
        yield Check(rows, name, ours.value, theirs.value, loss.value, loss.allowance(between_fits))


def _label_gaps(judged: Comparison) -> Iterator[Gap]:
    if not (judged.active_predicts and judged.familiar.any()):
        return
    pair = [one.where(judged.familiar) for one in (judged.candidate, judged.active)]
    users, clicked = judged.users[judged.familiar], pair[0].clicked
    yield Gap("log_loss", *(Estimate.mean(one.log_losses(), users) for one in pair))
    if min(clicked.sum(), (~clicked).sum()) >= MIN_PER_CLASS:
        yield Gap("auc", *(Estimate.auc(clicked, one.probability, users) for one in pair))
    errors = [one.expected_rating - one.rating for one in pair]
    if (rated := ~np.isnan(errors).any(0)).any():
        yield Gap("rmse", *(Estimate.root_mean_square(one[rated], users[rated]) for one in errors))
    yield Gap("ece", *(Estimate.calibration_error(clicked, one.probability, users) for one in pair))


def _ndcg(ranking: RankOutcomes, users: Ints | None = None) -> Estimate:
    """Without `users`, each ranking is another user's."""
    return Estimate.mean(ranking.ndcg, np.arange(len(ranking.ndcg)) if users is None else users)


def _ranking_gaps(rankings: Mapping[str, RankOutcomes], users: Ints | None = None) -> Iterator[Gap]:
    pair = rankings["candidate"], rankings["active"]
    if len(pair[0].ndcg if users is None else set(users)) < MIN_RANKED_USERS:
        return
    ours, theirs = (_ndcg(one, users) for one in pair)
    yield Gap(NDCG, ours, theirs)
    # Narrower lists are no harm if they are clearly better.
    if not (ours - theirs).exceeds():
        yield Gap(COVERAGE, *(Estimate.exact(one.figures()[COVERAGE]) for one in pair))


def _trails_most_liked(judged: Comparison) -> Iterator[str]:
    if len(judged.rankings["candidate"].ndcg) < MIN_RANKED_USERS:
        return
    ours, theirs, popular = (_ndcg(judged.rankings[name]) for name in ("candidate", "active", "most_liked"))
    # Rejecting a clear improvement would keep a version that trails most-liked by even more.
    if (popular - ours).exceeds_chance(MEASURES[NDCG].unseen * popular.value) and not (
        ours - theirs
    ).exceeds():
        yield f"NDCG@10 is {ours.value:.3f}, against most-liked's {popular.value:.3f}."
