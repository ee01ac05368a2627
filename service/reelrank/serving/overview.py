"""The registry's versions with their figures and verdicts, its experiments, history and retraining runs."""

import asyncio
import math
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import asdict

from reelrank.bundle.manifest import against_rules
from reelrank.bundle.verdict import Verdict
from reelrank.errors import ReelrankError, StoreError
from reelrank.experiments.results import Results, results
from reelrank.registry import Registry
from reelrank.state import Change, Experiment, Run, State
from reelrank.store.base import CLICK, IMPRESSION, Store

_Z = 1.96


class ClickRate(Struct):
    """Over a version's whole life, so not to be compared with another's. `low` and `high` are a 95% interval.

    It counts the items that events name together with a request id.
    """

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
    # On rows of its own, so not to be compared with another version's. The verdict's figures can be.
    metrics: dict[str, dict[str, float]] = {}
    replay: dict[str, dict[str, float]] = {}
    against_rules: str | None = None
    verdict: Verdict | None = None
    click_rate: ClickRate | None = None
    error: str | None = None


class ExperimentSummary(Experiment, frozen=True, kw_only=True):
    results: Results


class Overview(Struct):
    """Each list is oldest first."""

    versions: list[VersionSummary]
    experiments: list[ExperimentSummary]
    history: list[Change]
    # If set, there are no click rates, and results are those of the last look.
    store_error: str | None = None
    runs: list[Run] = []
    # After a person's rollback, retraining promotes nothing until a person promotes a newer version.
    held: bool = False
    # Retraining is stuck, and `runs` says why.
    needs_attention: bool = False


def click_rate(counts: Mapping[str, int]) -> ClickRate | None:
    """Wilson's interval. Without impressions every known item was clicked, which is no rate."""
    if not counts.get(IMPRESSION):
        return None
    shown, clicks = counts["shown"], counts.get(CLICK, 0)
    centre = (clicks + _Z**2 / 2) / (shown + _Z**2)
    margin = _Z * math.sqrt(clicks * (shown - clicks) / shown + _Z**2 / 4) / (shown + _Z**2)
    return ClickRate(shown, clicks, clicks / shown, max(0, centre - margin), min(1, centre + margin))


def _versions(
    registry: Registry, state: State, outcomes: Mapping[str, Mapping[str, int]]
) -> list[VersionSummary]:
    roles = {state.active: ("active", 100 - state.share), state.canary: ("canary", state.share)}
    found = []
    for version in registry.versions():
        role, share = roles.get(version, ("", 0))
        summary = VersionSummary(version, role, share, click_rate=click_rate(outcomes.get(version, {})))
        try:
            manifest = registry.manifest(version)
            summary.model, summary.as_of = manifest.model, manifest.as_of
            summary.counts, summary.metrics = manifest.counts, manifest.metrics
            summary.replay, summary.against_rules = manifest.replay, against_rules(manifest.replay)
            summary.verdict = registry.verdict(version)
        except ReelrankError as error:
            summary.error = str(error)
        found.append(summary)
    return found


def _overview(
    registry: Registry,
    outcomes: Mapping[str, Mapping[str, int]],
    counters: Mapping[str, float],
    error: str | None,
) -> Overview:
    state = registry.state()
    experiments = [
        ExperimentSummary(**asdict(one), results=results(registry, one, counters))
        for one in state.experiments
    ]
    versions, history, runs = _versions(registry, state, outcomes), list(state.history), list(state.runs)
    return Overview(versions, experiments, history, error, runs, state.held, state.needs_attention)


def without_store(registry: Registry, error: StoreError) -> Overview:
    return _overview(registry, {}, {}, str(error))


async def overview(registry: Registry, store: Store) -> Overview:
    try:
        outcomes, counters = await store.outcomes(), await store.tallies()
    except StoreError as error:
        return await asyncio.to_thread(without_store, registry, error)
    return await asyncio.to_thread(_overview, registry, outcomes, counters, None)
