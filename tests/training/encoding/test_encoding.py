"""A training row is what serving would have made of the same request at the same time."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelrank.engine.query import query_context
from reelrank.engine.window import HistoryReader
from reelrank.features.encoder import encode
from reelrank.features.history import FIRST_ITEM, NO_ITEM
from reelrank.features.kinds.list import MAX_LIST_WIDTH
from reelrank.features.schema import Feature
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources
from reelrank_training.encoding.columns import LayoutBuilder
from reelrank_training.encoding.corpus import encode_dataset
from reelrank_training.encoding.examples import examples
from reelrank_training.encoding.records import user_records
from reelrank_training.encoding.split import Split
from tests.synthetic import DAY, START, write_csv, write_movies
from tests.training.fits import read_rows, sources_of

LENGTH = 6
WORDS = st.sampled_from([f"w{number:02}" for number in range(2 * MAX_LIST_WIDTH)])
COLUMNS = {
    "categorical": (WORDS, pa.string()),
    "list": (st.sets(WORDS, min_size=1, max_size=MAX_LIST_WIDTH + 4).map(sorted), pa.list_(pa.string())),
    "numeric": (st.integers(-40, 40).map(lambda number: number / 4), pa.float64()),
    "date": (st.dates().map(str), pa.string()),
    "text": (st.lists(WORDS, min_size=1, max_size=40).map(" ".join), pa.string()),
    "vector": (st.lists(st.integers(-8, 8).map(float), min_size=3, max_size=3), pa.list_(pa.float64())),
}


def corpus_of(path, rows):
    return encode_dataset(load(Sources(str(write_csv(path, rows)))), LENGTH, seed=0)


def fresh_examples(corpus):
    return examples(corpus, np.arange(len(corpus.log)), corpus.log.item, corpus.histories.fresh_end)


def pasts(corpus):
    """By raw ids, since embedding rows are numbered by popularity."""
    users, items, log = corpus.users["user_id"].to_pylist(), corpus.items["item_id"].to_pylist(), corpus.log
    rows = zip(log.user, log.item, log.time, *fresh_examples(corpus).window, strict=True)
    return {
        (users[user], items[item], time): [
            (items[number - FIRST_ITEM], rating)
            for number, rating in zip(numbers, ratings, strict=True)
            if number != NO_ITEM
        ]
        for user, item, time, numbers, ratings in rows
    }


@pytest.mark.parametrize("kind", COLUMNS)
@given(data=st.data())
def test_a_column_is_encoded_as_serving_encodes_each_value(kind, data):
    strategy, arrow_type = COLUMNS[kind]
    values = data.draw(st.lists(st.none() | strategy, min_size=1, max_size=30))
    feature, builder = Feature("x", "item", kind), LayoutBuilder()
    builder.ids("item", 3, 3)
    # The values past the trained rows may be unknown, or outside the knots.
    trained = data.draw(st.integers(1, len(values)))
    slots = builder.feature(feature, pa.table({feature.key: pa.array(values, arrow_type)}), trained)
    for value, rows, weights in zip(values, *slots, strict=True):
        served = encode(builder.fields[1:], [value], builder.vocabulary)
        assert rows.tolist() == served.rows
        assert weights == pytest.approx(served.weights, abs=1e-6)


@pytest.mark.parametrize("feedback", ["rating", "click"])
def test_every_row_equals_a_request_made_at_its_time(tmp_path, feedback):
    movies = write_movies(tmp_path, users=12, items=40, feedback=feedback)
    # Coarse times make ties, and the first rows come twice.
    rows = [
        row | {"timestamp": int(row["timestamp"]) // (20 * DAY) * 20 * DAY}
        for row in read_rows(movies.ratings)
    ]
    write_csv(movies.ratings, rows + rows[:5])
    corpus = encode_dataset(load(sources_of(movies)), LENGTH, seed=0)
    layout, log, found = corpus.layout, corpus.log, fresh_examples(corpus)
    records, item_ids = (
        list(user_records(corpus, Split.everything(corpus))),
        corpus.items["item_id"].to_pylist(),
    )
    positions = {item_id: at for at, item_id in enumerate(item_ids)}
    reader = HistoryReader(
        corpus.schema, layout, lambda ids: np.array([positions[one] for one in ids], int), -1
    )
    devices = {(row["user_id"], row["item_id"]): row["device"] for row in rows}
    for at, (user, item, time) in enumerate(zip(log.user, log.item, log.time, strict=True)):
        user_id, record = records[user]
        request = query_context(
            layout, record, None, {"device": devices[user_id, item_ids[item]]}, float(time)
        )
        query = encode(layout.query, request.values, corpus.vocabulary)
        _, (items,), (ratings,) = reader.windows(reader.entries([request.history]))
        assert found.query.rows[at].tolist() == query.rows
        assert found.query.weights[at] == pytest.approx(query.weights, abs=1e-6)
        assert found.window.items[at].tolist() == items.tolist()
        assert found.window.ratings[at] == pytest.approx(ratings)


def test_changing_later_rows_leaves_an_earlier_rows_history_alone(tmp_path):
    rows, cut = read_rows(write_movies(tmp_path, users=12, items=40).ratings), START + 150 * DAY
    changed = [
        row if int(row["timestamp"]) <= cut else row | {"item_id": "new", "rating": 6 - int(row["rating"])}
        for row in rows
    ]
    before, after = pasts(corpus_of(tmp_path / "a.csv", rows)), pasts(corpus_of(tmp_path / "b.csv", changed))
    earlier = [key for key in before if key[2] <= cut]
    assert any(before[key] for key in earlier)
    assert [before[key] for key in earlier] == [after[key] for key in earlier]


def test_a_row_sees_neither_itself_nor_its_instant(tmp_path):
    entries = [("a", 5, 1), ("b", 2, 2), ("c", 4, 2), ("d", 1, 3)]
    rows = [{"user_id": "u", "item_id": i, "rating": r, "timestamp": START + t} for i, r, t in entries]
    seen = {key[1]: past for key, past in pasts(corpus_of(tmp_path / "log.csv", rows)).items()}
    assert seen == {"a": [], "b": [("a", 5)], "c": [("a", 5)], "d": [("c", 4), ("b", 2), ("a", 5)]}


def test_validation_is_the_end_of_the_log_and_of_each_users_rows(tmp_path):
    corpus = encode_dataset(load(sources_of(write_movies(tmp_path, users=12))), LENGTH, seed=0)
    log, split = corpus.log, Split.of(corpus, 0.2, np.random.default_rng(0))
    assert len(split.later) == pytest.approx(len(log) / 5, abs=2)
    assert log.time[split.train].max() < log.time[split.later].min()
    for user in range(corpus.trained_users):
        train, held = (log.time[rows[log.user[rows] == user]] for rows in (split.train, split.validation))
        assert train.max(initial=0) <= held.min(initial=np.inf)
