"""A short form of the closed-loop benchmark."""

import numpy as np
import pytest

from benchmarks.closed_loop import Day, simulate


@pytest.mark.slow
def test_nightly_retraining_stays_above_trending_and_keeps_its_coverage(tmp_path):
    lines = []
    results = simulate(tmp_path, days=8, users=300, report=lines.append)
    # Another processor's rounding acts as another seed, so these are means, with room for any seed tried.
    last = {name: Day(*np.mean(days[-4:], axis=0)) for name, days in results.items()}
    assert last["retrained"].utility > last["trending"].utility, lines
    assert last["retrained"].utility > 0.8 * last["never retrained"].utility, lines
    assert last["retrained"].coverage > 0.3, lines
