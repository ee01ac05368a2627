import json

import pyarrow.parquet as pq
from playwright.sync_api import expect

from tests.harness import Server, run, wait_until


def test_editing_a_scenario_shows_its_length_and_keeps_what_the_form_cannot_show(visit, shop):
    stored = {
        "k": 4,
        "exclude": ["p1"],
        "filter": {"price": {"not": {"max": 4}}, "item_id": {"not": ["p9"]}},
        "diversity": 0.25,
    }
    shop.call("PUT", "/scenarios/email", stored)
    console = visit(shop)
    console.unfold("Scenarios")
    console.press("Load email")
    expect(console.titles).to_have_count(4)
    console.expect_ranking(shop.rank(scenario="email"))
    console.page.get_by_label("Cole").check()
    console.press("Save scenario")
    console.press("Confirm")
    expect(console.editor).to_contain_text("Saved.")
    assert shop.get("/scenarios/email") == stored | {"filter": stored["filter"] | {"brand": ["Cole"]}}


def test_what_is_shown_after_saving_is_what_will_be_served(visit, shop):
    console = visit(shop)
    page = console.page
    console.become("c2")
    console.unfold("Scenarios")
    page.get_by_label("As of the log's end").check()
    expect(console.ranking).to_contain_text("A request made today can get another")
    console.save_scenario("today")
    expect(console.editor).to_contain_text("Saved.")
    expect(console.ranking.locator(".curl")).not_to_contain_text("timestamp")
    console.expect_ranking(shop.rank(user_id="c2", scenario="today"))

    page.get_by_role("radio", name="Basket").check()
    expect(console.editor).not_to_contain_text("Saved.")
    console.pick("Mug no. 05", page.get_by_label("Add an item to the basket"))
    console.save_scenario("basket")
    expect(console.editor).to_contain_text("Send goes_with with each request")
    assert shop.get("/scenarios/basket") == {}
    page.get_by_label("Keep this when saving").check()
    console.save_scenario("one-basket")
    expect(console.editor).to_contain_text('{"scenario":"one-basket"}')
    assert shop.get("/scenarios/one-basket") == {"goes_with": ["p5"]}


def test_nobodys_scenario_is_replaced_unasked_and_the_earlier_form_comes_back(visit, shop):
    console = visit(shop)
    console.tolerated.append("412")
    with console.page.expect_response("**/scenarios"):
        console.unfold("Scenarios")
    shop.call("PUT", "/scenarios/sale", {"k": 2})
    console.save_scenario("sale")
    expect(console.dialog).to_contain_text("Replace sale?")
    console.press("Cancel")
    assert shop.get("/scenarios/sale") == {"k": 2}

    console.press("Load sale")
    expect(console.titles).to_have_count(2)
    console.page.get_by_label("Length").fill("5")
    console.press("Save scenario")
    expect(console.dialog).to_contain_text("Replace sale?")
    shop.call("PUT", "/scenarios/sale", {"k": 3})
    console.press("Confirm")
    expect(console.dialog).to_contain_text("Someone has changed sale since you loaded it")
    assert shop.get("/scenarios/sale") == {"k": 3}
    console.press("Confirm")
    expect(console.editor).to_contain_text("Saved.")
    assert shop.get("/scenarios/sale") == {"k": 5}

    console.press("Earlier form of sale")
    expect(console.titles).to_have_count(3)
    console.press("Save scenario")
    console.press("Confirm")
    expect(console.editor).to_contain_text("Saved.")
    assert shop.get("/scenarios/sale") == {"k": 3}


def test_what_is_saved_reaches_a_second_replica_and_the_archive(visit, home, redis_server):
    with (
        Server(home, redis_url=redis_server.url) as first,
        Server(home, redis_url=redis_server.url) as second,
    ):
        best = second.rank(filter={"genres": "Drama"})["items"][0]
        console = visit(first)
        console.become("guest")
        console.unfold("Filters", "Context", "Scenarios")
        console.page.get_by_label("Drama").check()
        console.page.get_by_label("Device").select_option("tv")
        console.save_scenario("drama")
        expect(console.editor).to_contain_text("Saved.")
        wait_until(lambda: second.http.post("/rank", json={"scenario": "drama"}).is_success)
        assert second.top(scenario="drama")[0] == best["item_id"]

        console.rate(best["title"], 4)
        console.press("Save to history")
        expect(console.card("Your ratings")).to_contain_text("Saved 1 rating")
        console.page.goto(f"{first.url}/#items/{best['item_id']}")
        console.press("Withdraw")
        console.press("Confirm")
        wait_until(lambda: best["item_id"] not in second.top(scenario="drama"))
        console.page.goto("about:blank")

        run("reelrank", "archive", home=home, redis_url=redis_server.url)
    rows = (row for file in home.glob("models/archive/*.parquet") for row in pq.read_table(file).to_pylist())
    assert [json.loads(row["context"]) for row in rows if row["user_id"] == "guest"] == [{"device": "tv"}]
