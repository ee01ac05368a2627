"""A shop's types of event, from the log and the config to `/events` and back into training."""

import numpy as np
import pytest

from tests.harness import Server, event, run
from tests.synthetic import DAY, START, genre_of, write_csv
from tests.training.retrain.installation import QUICK, Site

pytestmark = pytest.mark.slow

USERS, ITEMS = 150, 60
# The chance that a view leads to a purchase, for the first half of the items and for the second.
HIGH, LOW = 0.5, 0.05


def shop_rows(rng):
    for user in range(1, USERS + 1):
        fits = np.array([genre_of(item) == genre_of(user) for item in range(1, ITEMS + 1)])
        for item in rng.choice(ITEMS, 14, replace=False, p=(1 + 3 * fits) / np.sum(1 + 3 * fits)):
            bought, time = rng.random() < (HIGH if item < ITEMS // 2 else LOW), START + rng.integers(90 * DAY)
            for step, name in enumerate(["View", "Purchase"][: 1 + bought]):
                yield {"USER_ID": user, "ITEM_ID": item + 1, "TIMESTAMP": time + step, "EVENT_TYPE": name}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    log = write_csv(folder / "log.csv", list(shop_rows(np.random.default_rng(0))))
    (folder / "config.toml").write_text(f"{QUICK}[events]\nnot_interested = -1\n")
    fitted = run("reelrank-train", "fit", log, "--config", folder / "config.toml", home=folder / "home")
    with Server(folder / "home") as server:
        server.fit_output = " ".join(fitted.stdout.split())
        yield server


def test_the_fit_and_the_model_say_what_probability_means(shop):
    model = shop.get("/model")
    assert (model["target"], model["features"]) == ("Purchase", [])
    assert model["event_types"] == {"Purchase": 1, "View": pytest.approx(0.3, abs=0.05), "not_interested": -1}
    assert 'chance of an event of type "Purchase"' in model["probability"]
    assert 'chance of an event of type "Purchase"' in shop.fit_output
    assert "Purchase 1 (learned)" in shop.fit_output


def test_probability_is_the_chance_of_a_purchase(shop):
    def chance(first):
        pairs = [{"user_id": user, "item_id": first + user % (ITEMS // 2)} for user in range(1, USERS + 1)]
        replies = shop.call("POST", "/predict/batch", {"instances": pairs})["predictions"]
        return np.mean([reply["probability"] for reply in replies])

    assert chance(1) == pytest.approx(HIGH, abs=0.08)
    assert chance(ITEMS // 2 + 1) == pytest.approx(LOW, abs=0.1)


def test_an_unknown_type_lists_the_valid_ones_and_stores_nothing(shop):
    batch = [event("careless", "1", "View"), event("careless", "2", "wish")]
    reply = shop.http.post("/events", json={"events": batch})
    assert reply.status_code == 422
    assert all(word in reply.text for word in ("events.1.type", "Purchase", "not_interested", "[events]"))
    assert shop.http.get("/users/careless").status_code == 404


def test_likes_raise_their_genre_and_dislikes_lower_it(shop):
    def same_genre(name):
        history = [{"item_id": item, "type": name} for item in ("33", "37", "41")]
        shop.send(*({"user_id": name, **entry} for entry in history))
        # Events that are sent together are one basket and a request's are not, so the orders may differ.
        lists = shop.top(user_id=name), shop.top(user_id="nobody", history=history)
        return [sum(genre_of(item) == genre_of(1) for item in own) for own in lists]

    unprompted = sum(genre_of(item) == genre_of(1) for item in shop.top(user_id="nobody"))
    assert max(same_genre("not_interested")) < unprompted < min(*same_genre("View"), *same_genre("Purchase"))


def test_an_event_reaches_the_history_and_the_next_training_data(shop):
    fields = {"value": 59.9, "order_id": "o-7", "position": 3, "variant": "old-system"}
    shop.send(
        event("buyer", "1", "view"),
        event("buyer", "2", "view"),
        event("buyer", "2", "purchase", **fields),
        event("buyer", "3", "impression"),
    )
    history = shop.get("/users/buyer")["history"]
    assert [(past["type"], past["rating"]) for past in history] == [("View", None)] * 2 + [("Purchase", None)]
    rows = [row for row in Site(None, shop.home).event_rows() if row["user_id"] == "buyer"]
    labels = [(row["clicked"], row["labelled"]) for row in rows]
    assert labels == [(False, True), (True, True), (True, False), (False, False)]
    assert (rows[2]["value"], rows[2]["order_id"], rows[2]["position"]) == (59.9, "o-7", 3)
