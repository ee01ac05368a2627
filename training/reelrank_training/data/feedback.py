"""Decide which rows are clicks."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank.features.schema import Feedback
from reelrank_training.data.numbers import numbers
from reelrank_training.data.table import Column

DEFAULT_THRESHOLD = 4.0
DEFAULT_SCALE_TOP = 5.0
YES = pa.array(["1", "true", "yes", "t", "y"])
NO = pa.array(["0", "-1", "false", "no", "f", "n"])


class Labels(NamedTuple):
    feedback: Feedback
    rating: pa.ChunkedArray
    clicked: pa.ChunkedArray
    threshold: float | None = None
    rating_range: tuple[float, float] | None = None


def _no_ratings(count: int) -> pa.ChunkedArray:
    return pa.chunked_array([pa.nulls(count, pa.float64())])


def from_ratings(column: Column, threshold: float | None) -> Labels:
    ratings = numbers(column)
    column.refuse(pc.is_null(ratings), "is not a number")
    span = pc.min_max(ratings).as_py()
    if threshold is None:
        column.refuse(
            pc.greater(ratings, DEFAULT_SCALE_TOP),
            f"is above 5, and ratings run from {span['min']:g} to {span['max']:g}; "
            "pass --click-threshold with the lowest rating that counts as a click",
        )
        threshold = DEFAULT_THRESHOLD
    if not math.isfinite(threshold):
        raise DataError("--click-threshold must be a finite number")
    clicked = pc.greater_equal(ratings, threshold)
    return Labels("rating", ratings, clicked, float(threshold), (span["min"], span["max"]))


def from_clicks(column: Column) -> Labels:
    words = pc.replace_substring_regex(pc.utf8_lower(column.cells), r"[.,]0+$", "")
    clicked = pc.is_in(words, YES)
    unknown = pc.invert(pc.or_(clicked, pc.is_in(words, NO)))
    column.refuse(
        unknown,
        "is not a click label; use 1 or 0, true or false, or yes or no, "
        'or set clicked = "" under [data.columns] if this column is a feature',
    )
    return Labels("click", _no_ratings(len(clicked)), clicked)


def all_positive(count: int) -> Labels:
    return Labels("positive", _no_ratings(count), pa.chunked_array([np.ones(count, bool)]))


def require_both_classes(column: Column, labels: Labels) -> None:
    clicks = pc.sum(labels.clicked).as_py()
    if 0 < clicks < len(labels.clicked):
        return
    if labels.rating_range:
        low, high = labels.rating_range
        remedy = (
            f"ratings run from {low:g} to {high:g} and a click is {labels.threshold:g} or more; "
            "choose another --click-threshold"
        )
    else:
        remedy = "add rows of the other class"
    if clicks:
        remedy += ", or remove the column to train on positives only"
    rows = f"{column.table.row(0)} to {column.table.row(-1)}"
    raise DataError(
        f"{column}, {rows}: one class only, {'every' if clicks else 'no'} row is a click; {remedy}"
    )
