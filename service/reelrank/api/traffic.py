"""The Prometheus counters, reduced to what the console's Health view shows."""

import time
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from prometheus_client import CollectorRegistry

# Probes, pages and the console's own polling would pass for traffic.
_TRAFFIC = ("/rank", "/predict", "/explain", "/events", "/items", "/users")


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


def traffic(registry: CollectorRegistry) -> TrafficReply:
    reply = TrafficReply(time.time(), [], 0, {})
    routes: dict[str, RouteTraffic] = {}
    buckets: defaultdict[str, dict[float, float]] = defaultdict(dict)
    for sample in (sample for metric in registry.collect() for sample in metric.samples):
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
    return reply
