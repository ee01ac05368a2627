"""From a log's types of event to weights, a target and labels."""

import numpy as np
import pytest

from reelrank.errors import ConfigError, DataError
from reelrank.events import probability_meaning
from reelrank_training.config import Config
from reelrank_training.data.feedback import labelled_rows
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources
from reelrank_training.encoding.corpus import encode_dataset
from reelrank_training.encoding.records import user_records
from reelrank_training.encoding.split import Split
from tests.synthetic import START, write_csv


@pytest.fixture
def read(tmp_path):
    """Each argument is one user's events with one item, in order."""

    def loaded(*journeys, events=None, schema=None):
        rows = [
            {"user_id": f"u{user}", "item_id": "a", "event_type": name, "timestamp": START + step}
            for user, journey in enumerate(journeys)
            for step, name in enumerate(journey.split())
        ]
        return load(Sources(str(write_csv(tmp_path / "log.csv", rows)), events=events or {}), schema)

    return loaded


def labels(dataset):
    rows = dataset.interactions
    return np.asarray(rows["clicked"])[labelled_rows(rows, dataset.schema)].astype(int).tolist()


def test_a_view_that_leads_to_a_purchase_is_one_positive(read):
    dataset = read("view view cart purchase", "view", "view cart", "purchase view")
    assert labels(dataset) == [1, 0, 0, 1, 0]
    assert probability_meaning(dataset.schema).startswith('an event of type "purchase"')
    assert dataset.schema.event_weights == {"purchase": 1, "cart": 0.5, "view": 0.5}
    assert any("purchase 1 (learned)" in note for note in dataset.notes)


def test_each_unanswered_impression_is_a_non_click(read):
    dataset = read("impression impression click", "Impression", "impression Click")
    assert (dataset.schema.target, labels(dataset)) == ("click", [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("journeys", "events", "target"),
    [
        (["play", "play", "play like"], {}, "like"),
        (["view", "view buy", "view buy", "share", "refund"], {}, "buy"),
        (["view", "view", "view save", "not_interested"], {}, "save"),
        (["view", "view purchase", "view cart", "cart"], {"Cart": 9, "purchase": 5}, "Cart"),
        (["view", "view purchase", "view cart"], {"view": 1}, "purchase"),
    ],
)
def test_the_target_is_the_heaviest_type_or_a_sale_or_the_rarest_like(read, journeys, events, target):
    assert read(*journeys, events=events).schema.target == target


def test_a_dislike_is_known_by_its_weight_or_its_name(read):
    weights = read("view", "view buy", "refund", "meh", events={"meh": -1, "buy": 4}).schema.event_weights
    assert weights == {"buy": 4, "view": 2, "meh": -1, "refund": -2}


def test_a_log_of_orders_stays_a_log_of_positives(read):
    dataset = read("purchase", "purchase refund", "purchase")
    assert (dataset.schema.feedback, labels(dataset)) == ("positive", [1, 1, 1])


def test_a_later_log_changes_neither_the_target_nor_the_weights(read):
    first = read("view", "view", "view like").schema
    later = read("impression", "view purchase", "LIKE", schema=first)
    assert later.schema.event_weights.items() > first.event_weights.items()
    assert probability_meaning(later.schema) == probability_meaning(first)
    assert labels(later) == [0, 1]


def test_a_log_without_a_like_is_refused(read):
    with pytest.raises(DataError, match="is a like"):
        read("view", "hide", events={"view": 0})


@pytest.mark.parametrize("line", ["rating = 2", "view = nan", "view = 1\nView = 2", "view = 'high'"])
def test_a_wrong_weight_is_refused(tmp_path, line):
    (tmp_path / "config.toml").write_text(f"[events]\n{line}")
    with pytest.raises(ConfigError, match="events"):
        Config.read(tmp_path / "config.toml")


def histories(dataset):
    corpus = encode_dataset(dataset, history_length=4, seed=0)
    return [record.history for _, record in user_records(corpus, Split.everything(corpus))]


def test_a_stored_history_names_the_types(read):
    (history,) = histories(read("impression view click purchase purchase"))
    assert [action for *_, action in history.entries()] == ["view", None, "purchase", "purchase"]


@pytest.mark.parametrize("timed", [True, False])
def test_a_later_rating_replaces_the_earlier(tmp_path, timed):
    rows = [
        {"user_id": user, "item_id": item, "rating": rating} | ({"timestamp": START + at} if timed else {})
        for at, (item, rating) in enumerate([("a", 5), ("b", 4), ("a", 1)])
        for user in range(8)
    ]
    for history in histories(load(Sources(str(write_csv(tmp_path / "log.csv", rows))))):
        assert sorted(entry[1:] for entry in history.entries()) == [("a", 1), ("b", 4)]
