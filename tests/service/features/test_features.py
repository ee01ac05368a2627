import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelrank.errors import InputError
from reelrank.features.encoder import Field, encode
from reelrank.features.history import History
from reelrank.features.schema import Feature, Schema

entries = st.lists(
    st.tuples(
        st.integers(0, 5).map(float), st.sampled_from("abc"), st.sampled_from([None, 1.0, 5.0, "a", "b"])
    )
)


@given(entries, entries)
def test_merging_histories_is_a_union_in_any_order(first, second):
    one, other = History.of(first), History.of(second)
    assert one.merged(other) == other.merged(one) == History.of(first + second)
    assert one.merged(other).merged(other) == one.merged(other)


def test_a_later_rating_replaces_the_earlier_and_other_events_stay():
    others = [(2, "a", None), (3, "a", None), (4, "a", "purchase"), (5, "a", "purchase")]
    merged = History.of([(1, "a", 5.0), *others]).merged(History.of([(6, "a", 1.0)]))
    assert merged.entries() == [*others, (6, "a", 1.0)]


def test_a_row_sees_nothing_of_its_own_instant():
    assert History.of([(1, "a", None), (2, "b", None), (2, "c", 4)]).before(2).items == ["a"]


@pytest.mark.parametrize(
    ("kind", "raw", "value"),
    [
        ("categorical", 5.0, "5"),
        ("categorical", "007", "007"),
        ("categorical", True, "true"),
        ("categorical", "Cafe\u0301", "Caf\u00e9"),
        ("categorical", " ", None),
        ("list", "b|a|b", ["a", "b"]),
        ("list", [2, "a"], ["2", "a"]),
        ("numeric", "1995", 1995),
    ],
)
def test_values_have_one_spelling(kind, raw, value):
    assert Feature("f", "item", kind).parse(raw) == value


def test_a_name_in_another_letter_case_is_the_same_feature():
    schema = Schema(
        tuple(Feature(name, "item", "categorical") for name in ("Brand", "size", "SIZE")), "click", True
    )
    given, expected = {"brand": "a", "SIZE": "b", "size": "c"}, {"Brand": "a", "SIZE": "b", "size": "c"}
    assert schema.parse("item", given) == schema.salvage("item", given | {"gone": 1}) == expected


@pytest.mark.parametrize("raw", ["nan", "1e999", "many", True, [1]])
def test_a_numeric_feature_refuses_other_things(raw):
    with pytest.raises(InputError, match=r"item\.f"):
        Feature("f", "item", "numeric").parse(raw)


@pytest.mark.parametrize(
    ("kind", "value", "rows", "weights"),
    [
        ("numeric", 12.5, [11, 12], [0.75, 0.25]),
        ("numeric", -5, [11, 10], [1, 0]),
        ("numeric", 1e9, [12, 10], [1, 0]),
        ("time", 25, [12, 10], [1, 0]),
        ("time", 1e9, [10, 10], [1, 0]),
    ],
)
def test_numbers_interpolate_between_knots(kind, value, rows, weights):
    field = Field("f", "context", kind, first_row=10, size=3, width=2, knots=(10, 20))
    assert encode([field], [value], {}) == (rows, weights, [])


def test_a_list_keeps_its_known_values_and_is_flagged():
    field = Field("genres", "item", "list", first_row=10, size=3, width=3)
    vocabulary = {field.token("a"): 11, field.token("b"): 12}
    assert encode([field], [["a", "b", "new"]], vocabulary) == ([11, 12, 10], [0.5, 0.5, 0], ["genres"])
    assert encode([field], [["new"]], vocabulary) == ([10, 10, 10], [1, 0, 0], ["genres"])
