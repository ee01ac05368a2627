"""The terms of the score. A new signal is a file here, and a line in `BLENDED`."""

from reelrank.engine.signals.age import Age
from reelrank.engine.signals.base import Signal
from reelrank.engine.signals.baskets import Baskets
from reelrank.engine.signals.co_likes import CoLikes
from reelrank.engine.signals.content import Content
from reelrank.engine.signals.fatigue import Fatigue
from reelrank.engine.signals.likeness import Likeness
from reelrank.engine.signals.lookalikes import Lookalikes
from reelrank.engine.signals.neighbours import Neighbours
from reelrank.engine.signals.popularity import Popularity
from reelrank.engine.signals.repeats import Repeats
from reelrank.engine.signals.successors import Successors
from reelrank.engine.signals.trending import Trending
from reelrank.engine.signals.two_tower import TwoTower

# What a fit blends, beside the click model. An index stores its signals in this order: add at the end.
BLENDED: tuple[type[Signal], ...] = (
    TwoTower,
    Popularity,
    Neighbours,
    CoLikes,
    Successors,
    Baskets,
    Content,
    Trending,
    Age,
    Repeats,
    Lookalikes,
    Fatigue,
)
# What a bundle may name.
SIGNALS: tuple[type[Signal], ...] = (*BLENDED, Likeness)
