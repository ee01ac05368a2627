"""Counting in bulk reaches into prometheus_client, so this also tests a new release of it."""

from prometheus_client import Histogram

from reelrank.api.metrics import _observe


def test_values_count_alike_together_and_one_by_one():
    together, apart = (Histogram("seconds", "", buckets=[1, 2, 4], registry=None) for _ in range(2))
    values = [2, 0.5, 9, 1, 2, 0, 4.5]
    _observe(together, values)
    _observe(together, [])
    for value in values:
        apart.observe(value)
    counts = [[sample.value for sample in one.collect()[0].samples[:6]] for one in (together, apart)]
    assert counts[0] == counts[1] == [3, 5, 5, 7, 7, 19]
