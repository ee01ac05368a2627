"""A short form of the closed-loop benchmark."""

import numpy as np
import pytest

from benchmarks.closed_loop import simulate


@pytest.mark.slow
def test_nightly_retraining_ends_above_no_retraining_and_above_trending(tmp_path):
    lines = []
    results = simulate(tmp_path, days=8, users=300, report=lines.append)
    utility = {name: np.mean([day.utility for day in days[-4:]]) for name, days in results.items()}
    assert utility["retrained"] > max(utility["never retrained"], utility["trending"]), lines
    assert results["retrained"][-1].coverage > 0.3
