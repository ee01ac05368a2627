"""Columns under a long run of patches."""

from collections.abc import Sized

import numpy as np
import pytest

from reelrank.features.columns import AttributeColumn, FeatureColumn, condition_size
from reelrank.features.schema import Feature


class Bundled:
    """The index of a bundle whose first item has the tag "Old"."""

    def items_with(self, _, value):
        return np.array([0] * (value == "Old"), np.int32)

    def labels_of(self, _):
        return ["Old"]


@pytest.mark.parametrize("is_feature", [True, False])
def test_tags_that_no_item_has_any_more_take_no_room(is_feature):
    tags, sizes = ["Old"], []
    feature = Feature("tags", "item", "list")
    column = FeatureColumn(feature, Bundled()) if is_feature else AttributeColumn("tags", [tags])
    for step in range(100, 200):
        before, tags = tags, [f"Fresh-{step}"]
        column.set(0, before, tags) if is_feature else column.set(0, tags)
        sizes.append(sum(len(one) for one in vars(column._labels).values() if isinstance(one, Sized)))
    assert sizes[-1] == sizes[0]
    assert column.matching(["fresh-199", "Fresh-198", "Old", "old"], 1).unmatched == [
        "Fresh-198",
        "Old",
        "old",
    ]


def test_an_attribute_matches_numbers_days_and_labels_in_one_condition():
    column = AttributeColumn("mixed", [12, "2030-01-02T10:00:00Z", "Red", [7, "x"], None, True])
    mask, unmatched = column.matching(["12", 13, "2030-01-02", "2030-01-03", "red", 7, "ture"], 6)
    assert (mask.nonzero()[0].tolist(), unmatched) == ([0, 1, 2, 3], [13, "2030-01-03", "ture"])


def test_links_are_not_indexed_and_still_match():
    column = AttributeColumn("url", ["https://shop.example/A", "/b", ["/b"], "c"])
    assert column._labels._changed.keys() == {"/b", "c"}
    mask, unmatched = column.matching(["https://shop.example/A", "/b", "/c"], 4)
    assert (mask.tolist(), unmatched) == ([True, True, True, False], ["/c"])


def test_the_size_of_a_condition_is_its_number_of_values():
    conditions = [True, [], [1, 2, 3], {"min": 1, "not": [4, 5]}]
    assert list(map(condition_size, conditions)) == [1, 1, 3, 3]
