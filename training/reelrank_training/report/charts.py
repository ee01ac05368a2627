"""Place points, ticks and bars on a chart; the template draws them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from reelrank_training.evaluate.metrics import CalibrationBin
from reelrank_training.summary import Contribution
from reelrank_training.train.loop import CurvePoint

# The plotting area, in the SVG's units.
WIDTH, HEIGHT = 340, 210
_MOST_STEPS = 6
Point = tuple[float, float]
SHOWN = 12
DEEP = "deep part"


class Axis(NamedTuple):
    ticks: list[float]

    @classmethod
    def covering(cls, values: Sequence[float]) -> "Axis":
        """Round ticks from below the least value to above the greatest."""
        low, high = min(values), max(values)
        if high - low < 1e-4:
            low, high = low - 0.05, high + 0.05
        unit = 10 ** math.floor(math.log10((high - low) / _MOST_STEPS))
        step = next(unit * n for n in (1, 2, 5, 10, 20) if unit * n * _MOST_STEPS >= high - low)
        return cls([round(n * step, 9) for n in range(math.floor(low / step), math.ceil(high / step) + 1)])

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


class Dot(NamedTuple):
    x: float
    y: float
    radius: float
    label: str


class Chart(NamedTuple):
    across: Axis
    up: Axis
    # By CSS class.
    lines: dict[str, list[Point]]
    dots: list[Dot]
    width: int = WIDTH
    height: int = HEIGHT

    def x(self, value: float) -> float:
        return round(self.width * self.across.share(value), 1)

    def y(self, value: float) -> float:
        return round(self.height * (1 - self.up.share(value)), 1)

    def path(self, points: Iterable[Point]) -> str:
        return " ".join(f"{self.x(x)},{self.y(y)}" for x, y in points)


def learning_curve(curve: Sequence[CurvePoint]) -> Chart:
    lines = {
        "training": [(point.epoch, point.train_loss) for point in curve],
        "validation": [(point.epoch, point.validation_loss) for point in curve],
    }
    # Of equally good rounds, the fit keeps the last.
    best = min(reversed(curve), key=lambda point: point.validation_loss)
    label = f"Lowest validation loss: {best.validation_loss:.4f} at epoch {best.epoch:.3g}"
    return Chart(
        Axis.covering([0, curve[-1].epoch]),
        Axis.covering([loss for line in lines.values() for _, loss in line]),
        lines,
        [Dot(best.epoch, best.validation_loss, 4.5, label)],
    )


def calibration(bins: Sequence[CalibrationBin]) -> Chart | None:
    if not bins:
        return None
    points = [(one.predicted, one.observed) for one in bins]
    # Click rates can be a few per cent, which a scale up to 1 would hide.
    axis = Axis.covering([0, max(0.001, *map(max, points))])
    dots = [
        Dot(
            one.predicted,
            one.observed,
            4,
            f"Predicted {one.predicted:.2%}, observed {one.observed:.2%}, on {one.rows:,} rows",
        )
        for one in bins
    ]
    return Chart(axis, axis, {"ideal": [(0, 0), (axis.ticks[-1],) * 2], "validation": points}, dots)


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
        names = one.fields or (DEEP,)
        for name in names:
            sizes[name] += one.size / len(names)
    return _bars(sizes)
