"""Prometheus metrics. Label values come from routes and schemas, never from a request's text."""

import asyncio
import os
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import TypeVar

import numpy as np
from msgspec import Struct
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from reelrank.engine.ranking import Ranking
from reelrank.serving.reader import Answer
from reelrank.serving.worker import Worker
from reelrank.state import State

T = TypeVar("T")

MULTIPROCESS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)
_NOTED_SECONDS = 0.02
# Probes, pages and the console's own polling would pass for traffic.
_TRAFFIC = ("/rank", "/page", "/predict", "/explain", "/events", "/items", "/users")

_own = CollectorRegistry()
_requests = Counter("reelrank_requests", "Requests.", ["route", "status"], registry=_own)
_latency = Histogram(
    "reelrank_request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, registry=_own
)
_stages = Histogram(
    "reelrank_stage_seconds",
    "Time in the store and in scoring.",
    ["route", "stage"],
    buckets=_SECONDS,
    registry=_own,
)
_degraded = Counter("reelrank_degraded", "Replies marked degraded.", ["route"], registry=_own)
_scored = Counter("reelrank_scored", "Rankings and predictions.", ["version"], registry=_own)
_unknown = Counter(
    "reelrank_unknown", "Rankings and predictions with an unknown value.", ["feature"], registry=_own
)
_probability = Histogram(
    "reelrank_probability",
    "Probability of each prediction, and of each ranking's first item.",
    ["route"],
    buckets=[tenth / 10 for tenth in range(1, 11)],
    registry=_own,
)
_redated = Counter("reelrank_future_events", "Events dated ahead of the clock.", registry=_own)
_scenario_rankings = Counter(
    "reelrank_scenario_rankings", "Rankings by a scenario.", ["scenario", "version", "result"], registry=_own
)
_scenario_seconds = Histogram(
    "reelrank_scenario_seconds",
    "Time in the store and in scoring.",
    ["scenario"],
    buckets=_SECONDS,
    registry=_own,
)
_events = Counter("reelrank_events", "Events acknowledged.", ["result"], registry=_own)
_dropped = Counter("reelrank_log_lines_dropped", "Lines that stderr did not take.", registry=_own)


@cache
def _counter(metric: Counter, *labels: str | int) -> Counter:
    return metric.labels(*labels)


@cache
def _histogram(metric: Histogram, *labels: str) -> Histogram:
    return metric.labels(*labels)


def _observe(histogram: Histogram, values: Iterable[float]) -> None:
    """As `observe` on each. The library has no call for many values, so this reaches into it."""
    ordered, below = sorted(values), 0
    histogram._sum.inc(sum(ordered))
    for bound, bucket in zip(histogram._upper_bounds, histogram._buckets, strict=True):
        if count := bisect_right(ordered, bound) - below:
            bucket.inc(count)
            below += count


_Noted = tuple[tuple[float, float], bool, Iterable[float], Sequence[Sequence[str]]]
# Counting each request by itself would cost a tenth of a prediction, so they wait here for a moment.
_noted_requests: defaultdict[tuple[str, int], list[float]] = defaultdict(list)
_noted_answers: defaultdict[tuple[str, str], list[_Noted]] = defaultdict(list)


def count_noted() -> None:
    while _noted_requests:
        (route, status), seconds = _noted_requests.popitem()
        _counter(_requests, route, status).inc(len(seconds))
        _observe(_histogram(_latency, route), seconds)
    while _noted_answers:
        (route, version), answers = _noted_answers.popitem()
        stages, degraded, probabilities, unknown = zip(*answers, strict=True)
        for stage, spent in zip(("store", "score"), zip(*stages, strict=True), strict=True):
            _observe(_histogram(_stages, route, stage), spent)
        # The series must exist at 0, or a rate would miss the first rise.
        _counter(_degraded, route).inc(sum(degraded))
        _counter(_scored, version).inc(sum(map(len, unknown)))
        _observe(_histogram(_probability, route), chain.from_iterable(probabilities))
        for name in chain.from_iterable(chain.from_iterable(unknown)):
            _counter(_unknown, name).inc()


def count_request(route: str, status: int, seconds: float) -> None:
    if not _noted_requests:
        asyncio.get_running_loop().call_later(_NOTED_SECONDS, count_noted)
    _noted_requests[route, status].append(seconds)


def count_answer(
    route: str, answer: Answer[T], probabilities: Iterable[float], unknown: Sequence[Sequence[str]]
) -> None:
    """`unknown` has one list of field names per ranking or prediction. `count_request` must follow."""
    _noted_answers[route, answer.version].append((answer.stages, answer.degraded, probabilities, unknown))


def count_scenario(name: str, answer: Answer[Ranking]) -> None:
    """Only stored scenarios get here, so the names are few."""
    result = "empty" if not answer.result.items else "unmatched" if answer.result.unmatched else "ok"
    _counter(_scenario_rankings, name, answer.version, result).inc()
    _histogram(_scenario_seconds, name).observe(sum(answer.stages))


def count_events(accepted: int, duplicates: int, redated: int) -> None:
    _redated.inc(redated)
    _counter(_events, "accepted").inc(accepted)
    _counter(_events, "duplicate").inc(duplicates)


def count_ignored_calls(count: int) -> None:
    _counter(_events, "ignored").inc(count)


def count_dropped_lines(count: int) -> None:
    _dropped.inc(count)


def _retraining(state: State) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "reelrank_retrain_needs_attention", "1 if retraining is stuck.", state.needs_attention
    )
    last = GaugeMetricFamily(
        "reelrank_retrain_last_run_timestamp_seconds", "When the last run began.", labels=["outcome"]
    )
    for run in state.runs[-1:]:
        last.add_metric([run.outcome], run.started)
    yield last


class _State(Collector):
    """Read at the scrape from the worker that answers it, so a dead worker leaves no stale gauge."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def collect(self) -> Iterator[Metric]:
        versions, sync = self._worker.versions, self._worker.sync
        deployment = versions.deployment
        info = GaugeMetricFamily("reelrank_model_info", "Versions serving.", labels=["version", "role"])
        for engine, role in zip(deployment.engines, ("active", "canary"), strict=False):
            info.add_metric([engine.version, role], 1)
        yield info
        age = time.time() - deployment.active.manifest.as_of
        yield GaugeMetricFamily("reelrank_model_age_seconds", "Since the active version read its data.", age)
        yield GaugeMetricFamily(
            "reelrank_model_error", "1 if the registry cannot be followed.", bool(versions.error)
        )
        yield from _retraining(versions.state)
        yield GaugeMetricFamily(
            "reelrank_store_up", "1 if the store is intact and takes writes.", sync.condition == "ok"
        )
        yield GaugeMetricFamily(
            "reelrank_event_backlog", "Log entries not yet archived.", sync.status.backlog
        )
        yield GaugeMetricFamily(
            "reelrank_lost_writes",
            "Acknowledged writes that Redis lost and no worker could send again.",
            sync.status.lost,
        )


def _registry(worker: Worker) -> CollectorRegistry:
    """Every worker's counts, and this worker's view of the model and the store."""
    registry = CollectorRegistry()
    if MULTIPROCESS_VARIABLE in os.environ:
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(_own)
    registry.register(_State(worker))
    return registry


def exposition(worker: Worker) -> bytes:
    return generate_latest(_registry(worker))


class RouteTraffic(Struct):
    """`refused` counts 4xx replies and `failed` 5xx. Times are in seconds; quantiles are estimates."""

    route: str
    requests: int = 0
    refused: int = 0
    failed: int = 0
    degraded: int = 0
    seconds: float = 0
    p50: float = 0
    p99: float = 0


class TrafficReply(Struct):
    """Totals since the server started. Two replies give a rate."""

    time: float
    routes: list[RouteTraffic]
    # Rankings and predictions, and how many of them held an unknown value of each field.
    scored: int
    unknown: dict[str, int]


def _quantile(buckets: Mapping[float, float], share: float) -> float:
    """As Prometheus does: linear within a bucket, and never beyond the last finite bound."""
    bounds = sorted(buckets)
    counts = [buckets[bound] for bound in bounds]
    return float(np.interp(share * counts[-1], [0, *counts[:-1]], [0, *bounds[:-1]]))


def traffic(worker: Worker) -> TrafficReply:
    """The counters, reduced to what the console's Health view shows."""
    reply = TrafficReply(time.time(), [], 0, {})
    routes: dict[str, RouteTraffic] = {}
    buckets: defaultdict[str, dict[float, float]] = defaultdict(dict)
    for sample in (sample for metric in _registry(worker).collect() for sample in metric.samples):
        labels, route = sample.labels, sample.labels.get("route", "")
        row = routes.setdefault(route, RouteTraffic(route))
        match sample.name:
            case "reelrank_requests_total":
                row.requests += int(sample.value)
                row.refused += int(sample.value) * labels["status"].startswith("4")
                row.failed += int(sample.value) * labels["status"].startswith("5")
            case "reelrank_degraded_total":
                row.degraded += int(sample.value)
            case "reelrank_request_seconds_sum":
                row.seconds += sample.value
            case "reelrank_request_seconds_bucket":
                buckets[route][float(labels["le"])] = sample.value
            case "reelrank_scored_total":
                reply.scored += int(sample.value)
            case "reelrank_unknown_total":
                reply.unknown[labels["feature"]] = int(sample.value)
    for route in sorted(name for name in buckets if name.startswith(_TRAFFIC)):
        row = routes[route]
        row.p50, row.p99 = _quantile(buckets[route], 0.5), _quantile(buckets[route], 0.99)
        reply.routes.append(row)
    # What never reached a route shares its label, and so its times, with the console's files.
    if (other := routes.get("other")) and (count := other.refused + other.failed):
        reply.routes.append(RouteTraffic("other", count, other.refused, other.failed))
    return reply
