"""Which fields and pairs matter, as bars."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from reelrank_training.summary import Contribution

SHOWN = 12
_DEEP = "deep part"


class Bar(NamedTuple):
    label: str
    size: float
    # Of the longest bar.
    percent: float


def _bars(sizes: Mapping[str, float]) -> list[Bar]:
    top = sorted(sizes.items(), key=lambda pair: -pair[1])[:SHOWN]
    return [Bar(label, size, round(100 * size / top[0][1], 1)) for label, size in top if size > 0]


def by_pair(contributions: Sequence[Contribution]) -> list[Bar]:
    pairs = [one for one in contributions if len(one.fields) == 2]
    return _bars({" \N{MULTIPLICATION SIGN} ".join(one.fields): one.size for one in pairs})


def by_field(contributions: Sequence[Contribution]) -> list[Bar]:
    """A field's linear term, plus half of each pair that it is in."""
    sizes: defaultdict[str, float] = defaultdict(float)
    for one in contributions:
        names = one.fields or (_DEEP,)
        for name in names:
            sizes[name] += one.size / len(names)
    return _bars(sizes)
