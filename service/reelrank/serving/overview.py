"""The registry's versions with their figures, verdicts and live click rates."""

import math
from collections.abc import Mapping

from msgspec import Struct

from reelrank.bundle.verdict import Verdict
from reelrank.errors import ReelrankError
from reelrank.registry import Registry
from reelrank.store.base import CLICK, IMPRESSION

_Z = 1.96


class ClickRate(Struct):
    """Of the items that events name together with a request id. `low` and `high` are a 95% interval."""

    shown: int
    clicks: int
    rate: float
    low: float
    high: float


class VersionSummary(Struct):
    version: str
    # "active", "canary" or "".
    role: str = ""
    share: float = 0
    model: str | None = None
    as_of: float | None = None
    counts: dict[str, int] = {}
    metrics: dict[str, dict[str, float]] = {}
    verdict: Verdict | None = None
    click_rate: ClickRate | None = None
    error: str | None = None


def click_rate(counts: Mapping[str, int]) -> ClickRate | None:
    """Wilson's interval. Without impressions every known item was clicked, which is no rate."""
    if not counts.get(IMPRESSION):
        return None
    shown, clicks = counts["shown"], counts.get(CLICK, 0)
    centre = (clicks + _Z**2 / 2) / (shown + _Z**2)
    margin = _Z * math.sqrt(clicks * (shown - clicks) / shown + _Z**2 / 4) / (shown + _Z**2)
    return ClickRate(shown, clicks, clicks / shown, max(0, centre - margin), min(1, centre + margin))


def summaries(registry: Registry, outcomes: Mapping[str, Mapping[str, int]]) -> list[VersionSummary]:
    """Oldest first."""
    state = registry.state()
    roles = {state.active: ("active", 100 - state.share), state.canary: ("canary", state.share)}
    found = []
    for version in registry.versions():
        role, share = roles.get(version, ("", 0))
        summary = VersionSummary(version, role, share, click_rate=click_rate(outcomes.get(version, {})))
        try:
            manifest = registry.manifest(version)
            summary.model, summary.as_of = manifest.model, manifest.as_of
            summary.counts, summary.metrics = manifest.counts, manifest.metrics
            summary.verdict = registry.verdict(version)
        except ReelrankError as error:
            summary.error = str(error)
        found.append(summary)
    return found
