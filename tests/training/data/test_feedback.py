import random

import pytest

from reelrank.errors import DataError


def test_label_spellings(read_column):
    dataset = read_column("Clicked", ["true", "YES", "1", "1.0", "False", "no", "0", "-1"])
    assert dataset.schema.feedback == "click"
    assert dataset.interactions["clicked"].to_pylist() == [True] * 4 + [False] * 4
    assert dataset.interactions["rating"].null_count == 8


def test_positives_only(read):
    dataset = read("user_id,item_id\n1,2\n")
    assert dataset.schema.feedback == "positive"
    assert dataset.interactions["clicked"].to_pylist() == [True]
    assert "every row is a click" in dataset.notes[0]


def test_a_ten_point_scale_needs_a_threshold(read_column):
    with pytest.raises(DataError, match=r"row 3: '10' is above 5.*--click-threshold"):
        read_column("rating", [4, 10, 7])
    dataset = read_column("rating", [4, 10, 7], threshold=7)
    assert (dataset.schema.click_threshold, dataset.schema.rating_range) == (7, (4, 10))
    assert dataset.interactions["clicked"].to_pylist() == [False, True, True]


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("rating", [5, "good"], "row 3: 'good' is not a number"),
        ("rating", [5, "NaN"], "row 3: 'NaN' is not a number"),
        ("rating", [5, 1, "inf"], "row 4: 'inf' is not a number"),
        ("rating", [1, 2], "row 2 to row 3: one class only.*--click-threshold"),
        ("clicked", [1, 1], "row 2 to row 3: one class only.*positives only"),
        ("clicked", [1, 2], "row 3: '2' is not a click label"),
    ],
)
def test_refusals(read_column, name, values, message):
    with pytest.raises(DataError, match=f"log.csv, column '{name}', {message}"):
        read_column(name, values)


def test_rows_are_numbered_as_a_spreadsheet_shows_them(read):
    with pytest.raises(DataError, match="row 6: 'x'"):
        read('Title\n\nuser_id,item_id,rating,note\n1,2,5,"two\nlines"\n\n1,2,x,\n')


def test_with_both_labels_neither_becomes_a_feature(read):
    log = "user_id,item_id,rating,clicked\n1,1,,0\n1,2,5,1\n1,3,1,1\n"
    by_clicks, by_ratings = read(log), read(log, threshold=4)
    assert by_clicks.interactions["clicked"].to_pylist() == [False, True, True]
    assert by_ratings.interactions["clicked"].to_pylist() == [True, False]
    assert by_clicks.schema.features == by_ratings.schema.features == ()


def test_a_threshold_without_ratings(read_column):
    with pytest.raises(DataError, match="no column 'rating', which --click-threshold"):
        read_column("clicked", [0, 1], threshold=4)


def test_only_columns_that_give_the_label_away_are_left_out(read):
    rng = random.Random(0)
    lines = ["user_id,item_id,clicked,stay_seconds,paid_price,page,hint,rare"]
    for _ in range(2000):
        click = rng.random() < 0.1
        dwell, paid = (rng.uniform(1, 99), rng.random()) if click else (0, "")
        page, hint = "thanks" if click else "list", rng.random() + click / 2
        lines.append(f"1,1,{click},{dwell},{paid},{page},{hint},r{rng.randrange(2000)}")
    dataset = read("\n".join(lines))
    assert [feature.name for feature in dataset.schema.features] == ["hint", "rare"]
    assert "left out 'stay_seconds', 'paid_price', 'page', as such a value is known only" in dataset.notes[0]
