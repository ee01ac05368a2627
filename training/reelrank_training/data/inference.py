"""Tell a column's kind from its name and its values.

When in doubt whole numbers are categorical: that costs little accuracy and refuses no request.
"""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from reelrank.features.schema import LIST_SEPARATOR, Kind, Side
from reelrank_training.data.numbers import read_numbers
from reelrank_training.data.table import ELEMENT_MARK, Column, sample
from reelrank_training.data.values import says_missing


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


POSTAL_WORDS = _words("zip zipcode postcode postal plz")
CODE_ENDINGS = _words("id code hash type category class group bucket band segment version key no")
QUANTITY_WORDS = _words(
    "year years age price count counts cnt num n total amount quantity qty duration runtime length height "
    "width distance income salary budget revenue temperature temp seconds minutes hours days months views "
    "visits votes plays likes clicks impressions purchases orders reviews followers pages popularity percent"
)
# These name a quantity as often as a handful of bands.
QUANTITY_OR_BAND_WORDS = _words("cost size score weight rank rating value rate time number stock discount")
LIST_ENDINGS = _words("genres tags categories keywords")
OCCASION_ID = r"(request|session|event|impression|transaction|order|row|trace)_?(id|uuid)"

LEAST_NUMBER_SHARE = 0.8
MOST_BANDS = 12
LEAST_ROWS_TO_JUDGE = 20
NEAR_UNIQUE_SHARE = 0.95
FREE_TEXT_WORDS = 6
LEAST_VALUES_FOR_SHAPE = 30


class LeftOut(NamedTuple):
    reason: str


def name_words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)] or [""]


def _shaped_like_counts(values: NDArray[np.float64]) -> bool:
    """Counts start near zero, thin out into gaps, and neighbours are about equally frequent.

    Numbered labels leave no gaps, and the frequencies of hashed ones follow no order.
    """
    distinct, frequencies = np.unique(values, return_counts=True)
    span = distinct[-1] - distinct[0] + 1
    if not LEAST_VALUES_FOR_SHAPE <= len(distinct) < 0.9 * span or distinct[0] > span:
        return False
    deviations = np.log(frequencies) - np.log(frequencies).mean()
    return bool(np.ptp(frequencies) and deviations[1:] @ deviations[:-1] > 0.5 * (deviations @ deviations))


def _is_numeric(words: list[str], cells: pa.ChunkedArray) -> bool:
    if words[-1] in CODE_ENDINGS or POSTAL_WORDS.intersection(words):
        return False
    cells = cells.filter(pc.invert(says_missing(cells)))
    values = max((read_numbers(cells, mark).drop_null().to_numpy() for mark in ".,"), key=len)
    if QUANTITY_WORDS.intersection(words):
        return 2 * len(values) > len(cells)
    if not len(values) or len(values) < LEAST_NUMBER_SHARE * len(cells):
        return False
    if (values % 1).any():
        return True
    if pc.any(pc.match_substring_regex(cells, r"^0\d")).as_py():
        return False
    if QUANTITY_OR_BAND_WORDS.intersection(words) and words[-1] != "number":
        return len(np.unique(values)) > MOST_BANDS
    return _shaped_like_counts(values)


def _distinct_share(cells: pa.ChunkedArray) -> float:
    return float(pc.count_distinct(cells).as_py() / (len(cells) - cells.null_count))


def _unlearnable(column: Column, parts: pa.ChunkedArray, is_list: bool) -> LeftOut | None:
    if len(parts) < LEAST_ROWS_TO_JUDGE:
        return None
    share = _distinct_share(parts)
    if share > 0.5 and pc.mean(pc.count_substring(parts, " ")).as_py() + 1 >= FREE_TEXT_WORDS:
        return LeftOut("it is free text")
    # A sample overstates uniqueness, so the whole column has the last word.
    if share > NEAR_UNIQUE_SHARE and (is_list or _distinct_share(column.cells) > NEAR_UNIQUE_SHARE):
        return LeftOut("nearly every row has a value of its own")
    return None


def infer_kind(column: Column, side: Side) -> Kind | LeftOut:
    if column.cells.null_count == len(column.cells):
        return LeftOut("it has no values")
    words = name_words(column.name)
    if side == "context" and re.fullmatch(OCCASION_ID, "_".join(words)):
        return LeftOut("its values will not recur in later requests")
    column = replace(column, cells=column.cells.drop_null())
    cells = sample(column.cells)
    separators = f"[{LIST_SEPARATOR}{ELEMENT_MARK}]"
    if words[-1] in LIST_ENDINGS or pc.any(pc.match_substring_regex(column.cells, separators)).as_py():
        parts = pc.list_flatten(pc.split_pattern_regex(cells, separators))
        return _unlearnable(column, parts.filter(pc.not_equal(parts, "")), is_list=True) or "list"
    if _is_numeric(words, cells):
        return "numeric"
    if POSTAL_WORDS.intersection(words):
        return "categorical"
    return _unlearnable(column, cells, is_list=False) or "categorical"
