"""From the figures to a verdict."""

from collections.abc import Iterator

import numpy as np

from reelrank.bundle.verdict import Verdict
from reelrank_training.arrays import Floats
from reelrank_training.data.table import counted
from reelrank_training.retrain.gate.comparison import Comparison
from reelrank_training.retrain.gate.estimates import Estimate
from reelrank_training.retrain.gate.noise import MIN_PER_CLASS, Noise, find_noise

# How far two fits of the same data differ by chance: in AUC itself, and as a share of the other two.
AUC_TOLERANCE = 0.005
LOG_LOSS_TOLERANCE, NDCG_TOLERANCE = 0.01, 0.05
MIN_RANKED_USERS = 20


def judge(judged: Comparison, arrivals: Floats, active: str, rows: int) -> Verdict:
    noise = find_noise(judged, arrivals)
    faults = [_describe(noise)] if noise else [*_click_faults(judged), *_ranking_faults(judged)]
    reason = " ".join(faults) or f"No worse than the active version on {counted(rows, 'held-out row')}."
    if not faults and len(judged.rankings["candidate"].ndcg) < MIN_RANKED_USERS:
        reason += " Too few users liked something unprompted to judge the ranking."
    return Verdict(not faults, reason, active, rows, judged.figures())


def judge_untested(new_rows: int, source_rows: int, earlier_source_rows: int, active: str) -> Verdict:
    if 2 * source_rows < earlier_source_rows:
        reason = (
            f"The sources shrank from {earlier_source_rows:,} rows to {source_rows:,}, "
            "and there are too few new rows to judge the result by."
        )
        return Verdict(False, reason, active, 0)
    return Verdict(True, f"Passed untested: {counted(new_rows, 'new row')}, too few to judge by.", active, 0)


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


def _click_faults(judged: Comparison) -> Iterator[str]:
    pair, users, clicked = (
        (judged.candidate, judged.active),
        judged.users,
        judged.active.clicked,
    )
    ours, theirs = (Estimate.mean(one.log_losses(), users) for one in pair)
    if (ours - theirs).exceeds_chance(LOG_LOSS_TOLERANCE * theirs.value):
        yield f"Log loss is {ours.value:.3f}, against the active version's {theirs.value:.3f}."
    if min(clicked.sum(), (~clicked).sum()) >= MIN_PER_CLASS:
        ours, theirs = (Estimate.auc(clicked, one.probability, users) for one in pair)
        if (theirs - ours).exceeds_chance(AUC_TOLERANCE):
            yield f"AUC is {ours.value:.3f}, against the active version's {theirs.value:.3f}."


def _ranking_faults(judged: Comparison) -> Iterator[str]:
    users = np.arange(len(judged.rankings["candidate"].ndcg))
    if len(users) < MIN_RANKED_USERS:
        return
    ours, theirs, popular = (
        Estimate.mean(judged.rankings[name].ndcg, users) for name in ("candidate", "active", "most_liked")
    )
    if (theirs - ours).exceeds_chance(NDCG_TOLERANCE * theirs.value):
        yield f"NDCG@10 is {ours.value:.3f}, against the active version's {theirs.value:.3f}."
    # Rejecting a clear improvement would keep a version that trails most-liked by even more.
    if (popular - ours).exceeds_chance(NDCG_TOLERANCE * popular.value) and not (ours - theirs).exceeds():
        yield f"NDCG@10 is {ours.value:.3f}, against most-liked's {popular.value:.3f}."
