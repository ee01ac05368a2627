import numpy as np
import pytest

from reelrank.errors import InputError
from reelrank.features.kinds.base import Index, Range
from reelrank.features.kinds.date import Date
from reelrank.features.schema import Feature

DATES = ["2009-12-31T23:59:59Z", "2010-01-01", "2010-01-01T18:00:00Z", "2010-12-31T23:00:00Z", "2011-01-01"]
INDEX = Index(lambda: np.array([*map(Date().amount, DATES), np.nan]), None)


@pytest.mark.parametrize(
    ("raw", "value"),
    [
        ("2010-01-31", "2010-01-31"),
        ("2010-01-31T01:00:00+01:00", "2010-01-31"),
        ("2010-01-31 10:05:00.75", "2010-01-31T10:05:00Z"),
        (1264896000, "2010-01-31"),
        (1264896000000, "2010-01-31"),
        (20100131, "2010-01-31"),
        (2010, "2010-01-01"),
        ("1813-01", "1813-01-01"),
    ],
)
def test_a_date_has_one_spelling(raw, value):
    assert Feature("f", "item", "date").parse(raw) == value


@pytest.mark.parametrize("raw", ["soon", "2010-02-30", "01/02/2010", 12, True, 1e300, ["2010-01-01"]])
def test_other_things_are_refused(raw):
    with pytest.raises(InputError, match=r"item\.f: must be a date"):
        Feature("f", "item", "date").parse(raw)


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        (Range(min="2010-01-01"), [1, 2, 3, 4]),
        (Range(max="2010-01-01"), [0, 1, 2]),
        (Range(max="2010-01-01T00:00:00Z"), [0, 1]),
        (Range("2010", "2010"), [1, 2, 3]),
        (Range(2010.0, 2010.0), [1, 2, 3]),
        (Range("2010-02", "2010-12"), [3]),
    ],
)
def test_a_range_includes_all_of_its_last_day(wanted, found):
    assert np.flatnonzero(Date().within(INDEX, wanted)).tolist() == found


def test_a_day_finds_every_moment_of_it():
    assert np.flatnonzero(Date().among(INDEX, ["2010-01-01", "2011-01-01"])).tolist() == [1, 2, 4]
