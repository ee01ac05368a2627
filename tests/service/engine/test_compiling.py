"""Kernels are compiled before a version serves, and never in a request."""

import subprocess
import sys

WARM_UP = """
import sys
from pathlib import Path

from reelrank.engine.compiled import KERNELS
from reelrank.engine.engine import Engine
from reelrank.engine.ranking import RankOptions, rank, rank_all
from reelrank.engine.rules.boost import Boost
from reelrank.engine.rules.pin import Pin
from reelrank.engine.warm_up import warm_up
from reelrank.features.changes import ItemState, RecentEvent
from reelrank.features.history import History

engine = Engine(Path(sys.argv[1]))
warm_up(engine)
before = [len(kernel.signatures) for kernel in KERNELS]
now = int(engine.manifest.as_of) + 1
engine.catalogue.apply([ItemState(now, f"new{n}", "New") for n in range(600)])
for kind in ("click", "impression"):
    engine.observe(RecentEvent(str(n), f"new{n % 9}", kind, None, now, now) for n in range(999))
engine.forget({"3": now}, [(1, 2)])
ids = list(engine.catalogue.positions)
visitor = engine.stored_context("x", since=History([now], ["1"], [5]))
veteran = engine.stored_context("y", since=History(list(range(99)), ids[:99], [None] * 99))
for context in (engine.stored_context("1", timestamp=now), visitor, veteran):
    for options in (
        {"explain": True, "explore": 0.3, "diversity": 0.2, "max_per": {"genres": 1}},
        {"boost": [Boost({"year": 2000}, 2)], "pin": [Pin("7", 1)]},
        *({"candidates": ids[:count]} for count in (0, 1, 60, 700)),
        *({"order_by": order} for order in ("probability", "trending", "popular")),
        {"order_by": "trending", "within": 60},
        {"similar_to": ["1"], "explain": True},
        {"query": "new", "boost": [Boost({"year": 2000}, 2)]},
        {"goes_with": ["1", "2"], "only_seen": True},
    ):
        rank(engine, context, RankOptions(**options))
        rank_all(engine, [(one, RankOptions(**options)) for one in (visitor, context, veteran)])
print([kernel.__name__ for kernel, count in zip(KERNELS, before) if len(kernel.signatures) > count])
"""
WITHOUT_CACHE = """
from numba.core import caching
caching.CacheImpl._locator_classes = []
import numpy as np
from reelrank.engine.compiled import highest
print(highest(np.array([1.0, 3.0, 2.0]), 1), highest.stats.cache_path)
"""


def printed(*arguments):
    done = subprocess.run([sys.executable, "-c", *arguments], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout.strip()


def test_no_request_or_event_compiles_anything_after_the_warm_up(home):
    assert printed(WARM_UP, next(home.rglob("manifest.json")).parent) == "[]"


def test_kernels_run_where_no_folder_can_hold_their_cache():
    assert printed(WITHOUT_CACHE) == "[1] None"
