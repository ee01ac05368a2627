"""For an item that the user has had: how often, how lately, whether it is due, and who takes it again."""

from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.engine.catalogue import Catalogue
from reelrank.engine.counts import HALF_LIVES, decay
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Signal, Term
from reelrank.engine.signals.forms import Scores, Votes
from reelrank.events import likings
from reelrank.features.history import History

# From this share of repeats on, a log is measured with the seen items, and its blend has this signal.
FULL_OF_REPEATS = 0.1
# A history is read back this far.
ENTRIES = 2000
_BASKETS_HALF_LIFE = 8
_NAMES = ("1h", "1d", "4d", "16d", "64d")
_RATES = np.array([1 / HALF_LIVES[name] for name in _NAMES], np.float32)


def is_full_of_repeats(manifest: Manifest) -> bool:
    return (manifest.repeat_share or 0) >= FULL_OF_REPEATS


def _rhythm(places: Positions, times: NDArray[np.float64], items: int, now: float) -> tuple[Floats, Floats]:
    """Per item: 1 if it was taken at several times, and how near the wait since is to the usual one."""
    first, last = np.full(items, np.inf), np.full(items, -np.inf)
    np.minimum.at(first, places, times)
    np.maximum.at(last, places, times)
    habit, due = last > first, np.zeros(items, np.float32)
    usual = (last - first)[habit] / (np.bincount(places, minlength=items)[habit] - 1)
    due[habit] = np.exp(-np.square(np.log(np.maximum(now - last[habit], 1) / usual)) / 2)
    return habit.astype(np.float32), due


class Repeats(Signal):
    terms: ClassVar = {
        "repeats.had": Term(prior=1.0, precision=0.5, lowest=-10.0),
        "repeats.times": Term(prior=0.5),
        "repeats.share_of_baskets": Term(prior=0.5),
        "repeats.by_anyone": Term(prior=0.2),
        "repeats.habit": Term(prior=0.0, lowest=-10.0),
        "repeats.due": Term(prior=0.3),
        "repeats.last_baskets": Term(prior=0.3),
        # Who has just bought something may not need it for a while.
        **{f"repeats.{name}": Term(prior=0.0, lowest=-10.0) for name in _NAMES},
    }
    arrays = (files.REPEAT_RATES,)
    cause = "repeat"

    def __init__(self, directory: Path, manifest: Manifest, catalogue: Catalogue) -> None:
        super().__init__(directory, manifest, catalogue)
        # Its last entry, 0, is that of the items added since.
        self._by_anyone = files.read_array(directory, files.REPEAT_RATES)
        self._liking = likings(manifest.schema)

    def _values(self, history: History, now: float) -> tuple[Positions, Floats]:
        times = np.array(history.times[-ENTRIES:])
        strengths = np.fromiter(map(self._liking, history.ratings[-ENTRIES:]), np.float32, len(times)).clip(0)
        items, places = np.unique(self.catalogue.locate(history.items[-ENTRIES:]), return_inverse=True)
        baskets_since = np.append(np.cumsum(np.diff(times)[::-1] > 0)[::-1], 0)
        fadings = (1, np.exp2(-baskets_since / _BASKETS_HALF_LIFE), *decay(now - times, _RATES).T)
        had, *lately = (np.bincount(places, strengths * fading) for fading in fadings)
        once = np.minimum(had, 1) * (items != self.catalogue.stranger)
        baskets = 2 + baskets_since[0]
        by_anyone = self._by_anyone.take(items, mode="clip")
        often = [np.ones_like(had), np.log(np.maximum(had, 1)), np.minimum(had / baskets, 1), by_anyone]
        rhythm = _rhythm(places[strengths > 0], times[strengths > 0], len(items), now)
        return items, np.array([*often, *rhythm, *np.log1p(lately)]) * once

    def scores(self, queries: Queries, weights: Floats) -> Scores:
        found = {
            row: self._values(history, now)
            for row, (history, now) in enumerate(zip(queries.histories, queries.times.tolist(), strict=True))
            if history and weights[row].any()
        }
        positions = np.zeros(
            (len(weights), max((len(items) for items, _ in found.values()), default=0)), np.int64
        )
        votes = np.zeros(positions.shape, np.float32)
        for row, (items, values) in found.items():
            positions[row, : len(items)], votes[row, : len(items)] = items, weights[row] @ values
        return Votes(positions, votes, self.catalogue.size)
