"""The terms of the score. A new signal is a file here, and a line in `SIGNALS`."""

from reelrank.engine.signals.base import Signal
from reelrank.engine.signals.likeness import Likeness
from reelrank.engine.signals.neighbours import Neighbours
from reelrank.engine.signals.popularity import Popularity
from reelrank.engine.signals.two_tower import TwoTower

# Beside the click model, which every version has. An index stores its signals in this order: add at the end.
SIGNALS: tuple[type[Signal], ...] = (TwoTower, Popularity, Neighbours, Likeness)
