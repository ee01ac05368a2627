"""Prometheus metrics. Label values come from routes and schemas, never from a request's text."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from reelrank.serving.reader import Answer
from reelrank.serving.worker import Worker

MULTIPROCESS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)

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
_events = Counter("reelrank_events", "Events acknowledged.", ["result"], registry=_own)


@cache
def _series(metric: Counter | Histogram, *labels: str | int) -> Any:
    return metric.labels(*labels)


def count_request(route: str, status: int, seconds: float) -> None:
    _series(_requests, route, status).inc()
    _series(_latency, route).observe(seconds)


def count_answer(
    route: str, answer: Answer[Any], probabilities: Iterable[float], unknown: Sequence[Sequence[str]]
) -> None:
    """`unknown` has one list of field names per ranking or prediction."""
    _series(_stages, route, "store").observe(answer.stages[0])
    _series(_stages, route, "score").observe(answer.stages[1])
    _series(_degraded, route).inc(answer.degraded)
    _series(_scored, answer.version).inc(len(unknown))
    for probability in probabilities:
        _series(_probability, route).observe(probability)
    for names in unknown:
        for name in names:
            _series(_unknown, name).inc()


def count_events(accepted: int, duplicates: int) -> None:
    _series(_events, "accepted").inc(accepted)
    _series(_events, "duplicate").inc(duplicates)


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
        yield GaugeMetricFamily("reelrank_store_up", "1 if the store answers and is intact.", sync.current)
        yield GaugeMetricFamily(
            "reelrank_event_backlog", "Log entries not yet archived.", sync.status.backlog
        )


def scrape_registry(worker: Worker) -> CollectorRegistry:
    """Every worker's counts, and this worker's view of the model and the store."""
    registry = CollectorRegistry()
    if MULTIPROCESS_VARIABLE in os.environ:
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(_own)
    registry.register(_State(worker))
    return registry


def exposition(worker: Worker) -> bytes:
    return generate_latest(scrape_registry(worker))
