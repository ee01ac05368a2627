"""How much better one side is than the other, by an interval that may be looked at any number of times.

The lift is the ratio of the two sides' rates, less 1. It is estimated as their difference over their mean,
which treats both alike and allows a rate of 0. That figure's variance V comes from clusters of users, and
its interval is the normal-mixture confidence sequence, whose half-width is

    sqrt(V (1 + V / t^2) (log(1 + t^2 / V) + 2 log(1 / alpha)))

where t is the size of lift that the mixture expects. The chance that it ever misses is alpha.

A user is in one cluster, and a cluster's sums are capped first, so no user can make or unmake a verdict.
"""

from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

ALPHA = 0.05
LIKELY_LIFT = 0.3
# With fewer, the variance is itself too uncertain.
MIN_CLUSTERS = 30
# No cluster counts as further from its side's median than three times the sixth furthest.
# Ordinary traffic seldom reaches that, and up to five floods cannot raise it.
_CAP_FACTOR, _CAP_RANK = 3, 6
# The traffic needed to confirm a smaller lift has no bound.
_SMALLEST_LIFT = 0.02

Finding = Literal["better", "worse", "too early"]
Floats = NDArray[np.float64]


class Lift(Struct, frozen=True):
    """0.1 is 10% more. Without enough users there are no figures."""

    verdict: Finding = "too early"
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    # If too early: how many times the traffic so far would confirm a lift of this size, on top of it.
    more_traffic: float | None = None
    # How many clusters were so far out that they count only up to the cap.
    capped: int = 0

    def __str__(self) -> str:
        if self.estimate is None:
            return self.verdict
        needed = (
            "" if self.more_traffic is None else f"; needs about {self.more_traffic:,g} times more traffic"
        )
        return f"{self.verdict}, {self.estimate:+.1%} ({self.low:+.1%} to {self.high:+.1%}){needed}"


def _half_width(variance: Floats) -> Floats:
    evidence = np.log1p(LIKELY_LIFT**2 / variance) - 2 * np.log(ALPHA)
    return np.asarray(np.sqrt(variance * (1 + variance / LIKELY_LIFT**2) * evidence))


def _as_lift(difference: float) -> float:
    """At most a hundredfold."""
    difference = min(max(difference, -2), 1.96)
    return 2 * difference / (2 - difference)


def capped(sums: Floats) -> Floats:
    medians = np.median(sums, axis=1, keepdims=True)
    distances = abs(sums - medians)
    # On a side with only a few events the sixth furthest is at 0, which would take them all away.
    usual = np.median(distances[distances > 0]) if np.count_nonzero(distances) >= _CAP_RANK else 0
    caps = _CAP_FACTOR * np.maximum(np.sort(distances)[:, [-_CAP_RANK]], usual)
    return np.asarray(np.clip(sums, medians - caps, medians + caps))


def lift(amounts: Floats, exposures: Floats, less_is_better: bool = False) -> Lift:
    """Both arrays have a row for the control and one for the treatment, and a column per cluster."""
    # A cluster that was shown too much is scaled down as a whole, which keeps its rate.
    weights = np.divide(capped(exposures), exposures, out=np.ones_like(exposures), where=exposures > 0).clip(
        max=1
    )
    scaled = amounts * weights
    amounts, exposures = capped(scaled), exposures * weights
    outliers = int(((weights < 1) | (amounts != scaled)).sum())
    clusters = np.count_nonzero(exposures, axis=1)
    if min(*clusters, np.count_nonzero(amounts)) < MIN_CLUSTERS or amounts.sum() <= 0:
        return Lift()
    totals = exposures.sum(1)
    rates = amounts.sum(1) / totals
    scatter = ((amounts - rates[:, None] * exposures) ** 2).sum(1) * clusters / (clusters - 1)
    # A small side that has yet to meet a heavy user looks steadier than it is, so it borrows the scatter.
    variances = np.maximum(scatter, scatter.sum() * totals / totals.sum()) / (totals * rates.mean()) ** 2
    difference = float((rates[1] - rates[0]) / rates.mean())

    growths = np.geomspace(1, 1e6, 200)
    widths = _half_width(max(variances.sum(), 1e-12) / growths)
    low, estimate, high = (_as_lift(difference + sign * float(widths[0])) for sign in (-1, 0, 1))
    if low > 0 or high < 0:
        return Lift("better" if (low > 0) != less_is_better else "worse", estimate, low, high, None, outliers)
    growth = growths[widths < max(abs(difference), _SMALLEST_LIFT)].min(initial=growths[-1])
    return Lift("too early", estimate, low, high, float(f"{growth - 1:.2g}"), outliers)
