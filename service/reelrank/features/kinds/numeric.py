"""An amount, such as a price. Each quantile is a knot with a row, and a value lies between two.

When in doubt whole numbers are not amounts: a category costs little accuracy and refuses no request.
An item's get more benefit of the doubt, since a filter may need their range.
"""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from reelrank.features.kinds.base import (
    Cells,
    Column,
    Field,
    Index,
    Kind,
    Mask,
    Numbers,
    Range,
    Vocabulary,
    Weighted,
    WeightedColumn,
    single,
)
from reelrank.features.kinds.categorical import POSTAL_WORDS


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


CODE_ENDINGS = _words("id code hash type category class group bucket band segment version key no")
QUANTITY_WORDS = _words(
    "year years age price count counts cnt num n total amount quantity qty duration runtime length height "
    "width distance income salary budget revenue temperature temp seconds minutes hours days months views "
    "visits votes plays likes clicks impressions purchases orders reviews followers pages popularity percent "
    "episodes seasons chapters volumes members mileage capacity area min mins sec ms kg g cm mm km ml mb gb "
    "usd eur cents sqft kcal bpm"
)
# These name a quantity as often as a handful of bands.
QUANTITY_OR_BAND_WORDS = _words("cost size score weight rank rating value rate time number stock discount")
# Numbers under these names stand for labels.
LABEL_ENDINGS = _words(
    "brand vendor seller shop store supplier maker manufacturer publisher author artist album genre color "
    "colour city country region state language department aisle status model sku ean upc gtin isbn "
    "number index unnamed"
)
LEAST_NUMBER_SHARE = 0.8
MOST_BANDS = 12
LEAST_VALUES_FOR_SHAPE = 30
KNOTS = 12


def _shaped_like_counts(values: Numbers) -> bool:
    """Counts start near zero, thin out into gaps, and neighbours are about equally frequent.

    Numbered labels leave no gaps, and the frequencies of hashed ones follow no order.
    """
    distinct, frequencies = np.unique(values, return_counts=True)
    span = distinct[-1] - distinct[0] + 1
    if not LEAST_VALUES_FOR_SHAPE <= len(distinct) < 0.9 * span or distinct[0] > span:
        return False
    deviations = np.log(frequencies) - np.log(frequencies).mean()
    return bool(np.ptp(frequencies) and deviations[1:] @ deviations[:-1] > 0.5 * (deviations @ deviations))


def _item_amounts(words: list[str], distinct: Numbers) -> str | None:
    if words[-1] in LABEL_ENDINGS or words[-1] == "ids" or set(distinct) <= {0, 1}:
        return None
    if QUANTITY_OR_BAND_WORDS.intersection(words) or re.search(r"\w\w[^isu]s$", words[-1]):
        return "its name"
    if distinct[0] >= 1800 and distinct[-1] <= 2100:
        return "its values are years"
    # Labels are numbered in a row, or are codes of many digits.
    span = distinct[-1] - distinct[0] + 1
    is_uneven = len(distinct) < 0.75 * span and distinct[0] < 4 * span and np.median(distinct) < 1e6
    return "its whole numbers leave gaps, unlike numbered labels" if is_uneven else None


class Numeric(Kind[float]):
    value_type = float
    ranged = True

    def recognise(self, cells: Cells) -> str | None:
        words = cells.words
        if words[-1] in CODE_ENDINGS or POSTAL_WORDS.intersection(words):
            return None
        sampled = cells.sampled_numbers()
        values = sampled[~np.isnan(sampled)]
        if QUANTITY_WORDS.intersection(words):
            return "its name" if 2 * len(values) > len(sampled) else None
        if not len(values) or len(values) < LEAST_NUMBER_SHARE * len(sampled):
            return None
        if (values % 1).any():
            return "its values have fractions"
        if cells.holds(r"^0\d"):
            return None
        if cells.side == "item" and (reason := _item_amounts(words, np.unique(values))):
            return reason
        if QUANTITY_OR_BAND_WORDS.intersection(words) and words[-1] != "number":
            return "its name" if len(np.unique(values)) > MOST_BANDS else None
        return "its values are spread like counts" if _shaped_like_counts(values) else None

    def parse(self, raw: object) -> float:
        text = str(single(raw))
        try:
            number = float(text)
        except ValueError:
            raise ValueError("must be a number") from None
        if not math.isfinite(number):
            raise ValueError("must be a finite number")
        return int(number) if number.is_integer() and abs(number) < 2**53 else number

    def read(self, cells: Cells) -> Column:
        return cells.numbers()

    def amount(self, value: float) -> float:
        return value

    def fit(self, field: Field, column: Column, trained: int) -> tuple[Field, list[str]]:
        numbers = np.asarray(column[:trained], np.float64)
        knots = present = numbers[~np.isnan(numbers)]
        if len(present):
            knots = np.unique(np.quantile(present, np.linspace(0, 1, KNOTS), method="nearest"))
        return replace(field, size=len(knots) + 1, width=2, knots=tuple(knots.tolist())), []

    def encode(self, field: Field, value: float, vocabulary: Vocabulary) -> Weighted:
        knots, above = field.knots, bisect_right(field.knots, value)
        if above in (0, len(knots)):
            return [field.first_row + (max(above, 1) if knots else 0)], [1.0], True
        share = (value - knots[above - 1]) / (knots[above] - knots[above - 1])
        return [field.first_row + above, field.first_row + above + 1], [1 - share, share], True

    def encode_column(self, field: Field, column: Column, vocabulary: Vocabulary) -> WeightedColumn:
        numbers = np.asarray(column, np.float64)
        rows, weights = field.unknown(len(numbers))
        if field.knots:
            present = ~np.isnan(numbers)
            place = np.interp(numbers[present], field.knots, np.arange(len(field.knots)))
            below = place.astype(np.int32)
            inside = (numbers[present] >= field.knots[0]) & (numbers[present] < field.knots[-1])
            rows[present] += np.column_stack([below + 1, (below + 2) * inside])
            weights[present] = np.column_stack([1 - (place - below), place - below])
        return rows, weights

    def among(self, index: Index, values: Sequence[float]) -> Mask:
        return np.isin(index.amounts(), np.array(values, np.float64))

    def within(self, index: Index, wanted: Range) -> Mask:
        if isinstance(wanted.min, str) or isinstance(wanted.max, str):
            raise ValueError("min and max must be numbers")
        amounts = index.amounts()
        above = amounts >= (-np.inf if wanted.min is None else wanted.min)
        return above & (amounts <= (np.inf if wanted.max is None else wanted.max))


class Time(Numeric):
    """A row's or a request's Unix time."""

    def encode(self, field: Field, value: float, vocabulary: Vocabulary) -> Weighted:
        # Long after the data ended, its last days say no more about a request than any others.
        if field.knots and value > 2 * field.knots[-1] - field.knots[0]:
            return [field.first_row], [1.0], True
        return super().encode(field, value, vocabulary)
