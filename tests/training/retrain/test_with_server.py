"""The whole loop, with a server running."""

import numpy as np
from pytest import approx

from reelrank.engine.query import Instance
from reelrank_training.encoding.corpus import encode_dataset
from reelrank_training.encoding.examples import examples
from reelrank_training.retrain.settings import Ending
from tests.harness import Server, event
from tests.synthetic import START


def test_a_server_keeps_every_live_change_through_a_retrain_and_a_plain_fit(site_on_each_store):
    site = site_on_each_store
    with Server(site.home, redis_url=site.redis_url) as server:
        server.send(*(event(r["user_id"], r["item_id"], rating=int(r["rating"])) for r in site.later_rows))
        server.call("PUT", "/items/fresh", {"title": "Fresh", "year": 2026, "genres": ["Horror"]})
        server.call("DELETE", "/items/2")
        server.call("PUT", "/users/5", {"age": 80})
        site.archive()
        server.call("DELETE", "/users/1")
        history = server.get("/users/3")["history"]

        assert site.retrain() == Ending.DONE, site.output
        engine, verdict = site.engine(), site.newest_verdict()
        server.wait_for_version(engine.version)
        assert verdict.passed
        assert verdict.figures["candidate"]["ndcg@10"] > verdict.figures["most_liked"]["ndcg@10"]
        # The held-out rows too, and none of the erased user's 30.
        assert engine.manifest.counts["rows"] == 3600 - 30
        assert server.get("/users/3")["history"] == history
        assert server.http.get("/users/1").status_code == 404

        # The source files still hold the erased user and the withdrawn item.
        site.fit()
        server.wait_for_version(site.registry.active())
        assert server.http.get("/users/1").status_code == 404
        assert server.get("/users/3")["history"] == history
        assert {"2", "fresh"} & set(server.top(k=1000)) == {"fresh"}

    # The bundle alone knows it all, should the store be lost.
    assert engine.tables.user("1") is None
    assert engine.tables.user("5").features == {"age": 80}
    assert engine.catalogue.offered("2") is None
    assert engine.catalogue.item(engine.catalogue.offered("fresh")).title == "Fresh"


def test_replayed_features_equal_the_served_ones(site_on_each_store):
    site, moments = site_on_each_store, START + 2e7 + np.array([30, 10, 20, 20, 50, 40.5])
    kinds = [{"rating": 5}, {}, {"kind": "impression"}, {"rating": 2}, {}, {"kind": "impression"}]
    sent = [
        event(user, str(90 + n), timestamp=at, context={"device": ("tv", "phone")[n % 2]}, **kind)
        for user in ("7", "newcomer")
        for n, (at, kind) in enumerate(zip(moments.tolist(), kinds, strict=True))
    ]
    with Server(site.home, redis_url=site.redis_url) as server:
        server.send(*sent)
        server.call("PUT", "/users/newcomer", {"age": 41, "occupation": "doctor"})
        assert site.retrain() == Ending.DONE
        engine = site.engine()
        server.wait_for_version(engine.version)
        asked = [{name: one[name] for name in ("user_id", "item_id", "timestamp", "context")} for one in sent]
        served = [server.predict(**one)["probability"] for one in asked]

    corpus = encode_dataset(site.training_data().dataset, engine.layout.history_length, seed=0)
    log = corpus.log
    for one, probability in zip(sent, served, strict=True):
        user, item = engine.tables.user(one["user_id"]).index, engine.catalogue.positions[one["item_id"]]
        rows = np.flatnonzero((log.user == user) & (log.item == item) & (log.time == one["timestamp"]))
        replayed = examples(corpus, rows, log.item[rows], corpus.histories.fresh_end[rows])
        situation = engine.stored_context(one["user_id"], one["context"], one["timestamp"])
        query = engine.query(situation)
        assert replayed.query.rows.tolist() == [query.encoded.rows]
        np.testing.assert_allclose(replayed.query.weights[0], query.encoded.weights, atol=1e-6)
        np.testing.assert_array_equal(replayed.window.items[0], engine.feed([query])["history"][0])
        np.testing.assert_allclose(replayed.window.ratings[0], engine.feed([query])["ratings"][0], atol=1e-6)
        # The server merges the live history into the bundle's, which must change nothing.
        assert engine.predict([Instance(situation, one["item_id"])])[0].probability == approx(probability)
