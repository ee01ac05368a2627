"""The ranking's short cuts must change no result."""

import asyncio
import random

import numpy as np
from onnxruntime import OrtValue
from pytest import approx

from reelrank.engine.graphs import DeviceItemTables, ItemTables
from reelrank.engine.query import Instance
from reelrank.engine.ranking import RankOptions, rank, rank_all
from reelrank.features.changes import ItemState
from reelrank.features.history import History
from reelrank.serving.batching import Batcher


def mixed_jobs(engine):
    rng, ids = random.Random(0), list(engine.catalogue.positions)
    return [
        (
            engine.stored_context(str(rng.randrange(1, 260))),
            RankOptions(
                k=rng.choice([1, 10, 200]),
                candidates=rng.choice([None, rng.choices([*ids, "new", "newer"], k=rng.randrange(150))]),
                order_by=rng.choice(["score", "score", "probability"]),
                diversity=rng.choice([0, 0, 0.5]),
            ),
        )
        for _ in range(120)
    ]


def test_a_batch_gives_what_each_request_gives_alone(engine):
    jobs = mixed_jobs(engine)
    for (context, options), found in zip(jobs, rank_all(engine, jobs), strict=True):
        alone = rank(engine, context, options)
        assert found.unknown == alone.unknown
        # Items that differ only by rounding may swap places.
        figure = "probability" if options.order_by == "probability" else "score"
        order = sorted if options.diversity else list
        assert order(getattr(item, figure) for item in found.items) == approx(
            order(getattr(item, figure) for item in alone.items), abs=1e-3
        )


def test_ranked_items_carry_their_own_probabilities_once_each(engine):
    jobs = mixed_jobs(engine)
    for (context, options), found in zip(jobs, rank_all(engine, jobs), strict=True):
        ids = [item.item_id for item in found.items]
        offered = options.candidates
        if offered is None:
            offered = set(engine.catalogue.positions) - set(context.seen)
        assert len(set(ids)) == len(ids) == min(options.k, len(set(offered)))
        assert set(ids) <= set(offered)
        predictions = engine.predict([Instance(context, item_id) for item_id in ids])
        assert [item.probability for item in found.items] == approx(
            [one.probability for one in predictions], abs=1e-5
        )


def test_bound_tables_score_as_plain_ones_do(engine):
    """The GPU's code path, on the one device that every machine has."""
    model, plain = engine.model, engine.catalogue.shares
    queries = [engine.query(engine.stored_context(user)) for user in "12"]
    arguments = (*model.query_graph.run(["vector", "hidden"], engine.feed(queries)), np.arange(40))
    bound = DeviceItemTables(plain.vectors, plain.hidden, "cpu")
    np.testing.assert_array_equal(
        bound.score(model.pair_graph, ["raw"], *arguments), plain.score(model.pair_graph, ["raw"], *arguments)
    )


def test_changed_rows_are_scored_without_uploading_the_tables_each_time(engine, monkeypatch):
    model, plain = engine.model, engine.catalogue.shares
    query = model.query_graph.run(
        ["vector", "hidden"], engine.feed([engine.query(engine.stored_context("1"))])
    )
    uploads, upload = [], OrtValue.ortvalue_from_numpy
    # On the CPU, onnxruntime would share the array's memory, as no GPU does.
    monkeypatch.setattr(
        OrtValue, "ortvalue_from_numpy", lambda array, *to: uploads.append(array) or upload(array.copy(), *to)
    )
    tables = DeviceItemTables(plain.vectors, plain.hidden, "cpu")
    vectors, hidden = (np.vstack([table, table[:1]]) for table in (plain.vectors, plain.hidden))
    for changed, times_uploaded in (([3], 1), ([len(vectors) - 1], 1), (list(range(50)), 2)):
        vectors[changed] += 1
        tables = tables.changed(vectors, hidden, changed)
        for positions in (np.array([1, 3, *changed]), np.arange(60, 70)):
            arguments = model.pair_graph, ["raw"], *query, positions
            np.testing.assert_array_equal(
                tables.score(*arguments), ItemTables(vectors, hidden).score(*arguments)
            )
        assert len(uploads) == 2 * times_uploaded


def test_one_bad_job_fails_alone_and_the_rest_share_batches():
    sizes = []

    async def invert(numbers):
        sizes.append(len(numbers))
        return [1 / number for number in numbers]

    async def submit_all():
        batcher = Batcher(invert)
        return await asyncio.gather(*map(batcher.submit, [1, 2, 0, 4]), return_exceptions=True)

    one, half, failure, quarter = asyncio.run(submit_all())
    assert (one, half, quarter, sizes[0]) == (1, 0.5, 0.25, 4)
    assert isinstance(failure, ZeroDivisionError)


def test_a_withdrawn_id_that_this_version_lacks_is_no_candidate_until_it_is_put(engine):
    def ranked():
        options = RankOptions(candidates=["ghost", "1"])
        return {item.item_id for item in rank(engine, engine.stored_context(None), options).items}

    engine.catalogue.apply([ItemState(1, "ghost", withdrawn=True)])
    assert ranked() == {"1"}
    engine.catalogue.apply([ItemState(2, "ghost", "Ghost")])
    assert ranked() == {"1", "ghost"}


def test_the_window_is_newest_first_and_padded_and_without_likes_that_were_taken_back(engine):
    engine.catalogue.apply([ItemState(1, "untrained", "Untrained")])
    items, actions = ["unlisted", "untrained", "2", "1", "2"], [1.0, 3.0, None, 5.0, 1.0]
    context = engine.stored_context("nobody", since=History([1, 2, 3, 4, 5], items, actions))
    feed = engine.feed([engine.query(context)])
    two, one, new = engine.catalogue.locate(["2", "1", "untrained"]) + 2
    assert feed["window"][0, :5].tolist() == [two, one, new, 1, 0]
    assert feed["history"][0, :5].tolist() == [two, one, 1, 1, 0]
    assert feed["ratings"][0, :5].tolist() == [1, 5, 3, 1, 0]
