"""A shop's orders through the real commands: repeats, baskets and trends, and a start without any log."""

import json
import shutil

import numpy as np
import pytest

from reelrank.bundle.manifest import against_rules
from reelrank.registry import Registry
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources
from reelrank_training.encoding.corpus import encode_dataset
from reelrank_training.encoding.split import Split
from tests.harness import Server, event, run
from tests.orders import TRAINING_DAYS, aisle_of, in_season, kit_of, write_orders
from tests.synthetic import DAY, START
from tests.training.fits import read_rows

LOG_END = START + TRAINING_DAYS * DAY


@pytest.fixture(scope="module")
def shop(once):
    return once("orders", write_orders)


@pytest.fixture(scope="module")
def fitted(once, shop):
    def fit(home):
        return home, run("reelrank-train", "fit", shop.orders, "--items", shop.products, home=home).stdout

    return once("fitted-orders", fit)


@pytest.fixture(scope="module")
def server(fitted, tmp_path_factory):
    with Server(shutil.copytree(fitted[0], tmp_path_factory.mktemp("shop") / "home")) as running:
        yield running


def bought(shop, customer):
    return [row["item_id"] for row in read_rows(shop.orders) if row["user_id"] == customer]


@pytest.mark.parametrize("share", [0.05, 0.12, 0.3])
def test_validation_is_cut_at_one_moment_and_never_inside_an_order(shop, share):
    dataset = load(Sources(str(shop.orders)))
    corpus = encode_dataset(dataset, 8, seed=0)
    split = Split.of(corpus, share, np.random.default_rng(0))
    orders = np.array(dataset.interactions["order_id"].take(corpus.source_rows).to_pylist())
    assert not set(orders[split.train]) & set(orders[split.validation])
    # An order's lines are seconds apart.
    assert corpus.log.time[split.train].max() < corpus.log.time[split.later].min() + 60


def test_fit_compares_with_the_rules_and_tells_of_the_repeats(fitted):
    assert "buy it again" in fitted[1]
    assert "beats the best simple rule" in fitted[1]
    assert '"exclude_seen": false' in fitted[1]


def test_a_rule_that_wins_is_named_plainly():
    replay = {"model": {"ndcg@10": 0.1}, "most_liked": {"ndcg@10": 0.05}, "buy_it_again": {"ndcg@10": 0.2}}
    assert against_rules(replay).startswith("A simple rule wins: buy it again")


def test_the_replay_of_later_orders_beats_the_rules_as_the_fit_promised(fitted, shop):
    home = fitted[0]
    figures = json.loads(
        run("reelrank-train", "evaluate", shop.later, "--replay", "--json", home=home).stdout
    )
    ndcg = {name: figures[name]["ndcg@10"] for name in ("model", "buy_it_again", "trending", "most_liked")}
    assert ndcg["model"] > ndcg["buy_it_again"] > ndcg["trending"] > ndcg["most_liked"]
    assert figures["model"]["moments"] == len({row["order_id"] for row in read_rows(shop.later)})
    registry = Registry.at(home)
    assert registry.manifest(registry.active()).replay["model"]["ndcg@10"] == pytest.approx(
        ndcg["model"], rel=0.25
    )


def test_evaluate_measures_with_repeats(fitted, shop):
    done = run("reelrank-train", "evaluate", shop.later, "--json", home=fitted[0])
    assert "exclude_seen" in done.stderr
    assert json.loads(done.stdout)["model"]["ndcg@10"] > 0.3


def test_buy_it_again_gives_all_that_was_bought_and_the_staple_first(server, shop):
    firsts = []
    for customer in (f"c{number}" for number in range(20)):
        had = bought(shop, customer)
        found = server.rank(user_id=customer, only_seen=True, k=100, timestamp=LOG_END + DAY)["items"]
        assert {item["item_id"] for item in found} == set(had)
        firsts.append(had.count(found[0]["item_id"]) >= max(map(had.count, had)) - 1)
    assert np.mean(firsts) >= 0.7
    assert server.top(user_id="nobody", only_seen=True) == []


def test_a_basket_is_completed_by_the_rest_of_its_kit(server):
    for basket in (["0", "1"], ["50"], ["101", "102"]):
        rest = kit_of(basket[0]) - set(basket)
        assert set(server.top(goes_with=basket, k=len(rest))) == rest
    assert {aisle_of(one) for one in server.top(goes_with=["0"], filter={"aisle": "toys"})} == {"toys"}


def test_explanations_name_the_repeat_the_basket_and_the_trend(server):
    def causes(**request):
        items = server.rank(explain=True, timestamp=LOG_END, **request)["items"]
        for item in items:
            assert sum(item["why"]["terms"].values()) == pytest.approx(item["score"], abs=1e-3)
        return {item["item_id"]: item["why"] for item in items}

    assert "repeat" in {why["cause"] for why in causes(user_id="c1", exclude_seen=False, k=3).values()}
    assert {(why["cause"], why["item_id"]) for why in causes(goes_with=["0"], k=3).values()} == {
        ("basket", "0")
    }
    assert causes(order_by="trending", k=1)[in_season(TRAINING_DAYS)]["cause"] == "trend"


@pytest.mark.parametrize(
    ("request_body", "field"),
    [
        ({"only_seen": True, "exclude_seen": True}, "only_seen"),
        ({"similar_to": ["1"], "goes_with": ["2"]}, "goes_with"),
        ({"similar_to": ["1"], "order_by": "trending"}, "order_by"),
        ({"similar_to": ["1"] * 201}, "similar_to"),
        ({"explore": 1.5}, "explore"),
    ],
)
def test_requests_that_contradict_themselves_are_refused(server, request_body, field):
    reply = server.http.post("/rank", json=request_body)
    assert (reply.status_code, reply.json()["field"]) == (422, field)


def test_a_shop_starts_from_its_items_alone_and_gets_its_models_later(shop, tmp_path):
    home = tmp_path / "home"
    run("reelrank-train", "fit", "--items", shop.products, home=home)
    with Server(home) as server:
        first = server.get("/model")
        assert first["counts"] == {"rows": 0, "users": 0, "items": 120}
        assert server.predict(user_id="ann", item_id="4")["probability"] == 0.5
        server.send(event("ann", "4"))
        assert {aisle_of(one) for one in server.top(user_id="ann")} == {aisle_of(4)}
        server.send(*(event(f"fan{number}", "99") for number in range(5)))
        assert server.top()[0] == "99"
        assert "first models need" in run("reelrank-train", "retrain", home=home).stdout

        rows = read_rows(shop.orders)[:2500]
        server.send(*(row | {"type": "click", "timestamp": int(row["timestamp"])} for row in rows))
        run("reelrank-train", "retrain", home=home)
        server.wait_for_version(Registry.at(home).active())
        assert server.get("/model")["counts"]["rows"] > 2500
        assert set(server.top(goes_with=["0"], k=3, exclude=["99"])) == kit_of(0) - {"0"}


def test_a_fit_needs_a_log_or_items(tmp_path):
    done = run("reelrank-train", "fit", home=tmp_path, check=False)
    assert done.returncode == 2
    assert "--items" in done.stderr
