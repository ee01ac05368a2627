import re

from playwright.sync_api import expect

from tests.console.driver import paste
from tests.harness import Server, event, wait_until
from tests.synthetic import DAY, START


def test_every_type_of_event_can_be_sent_in_a_shops_words(visit, shop):
    console = visit(shop)
    giving, kinds = console.card("Choose a few"), console.page.get_by_role("combobox", name="Event")
    names = ["Purchase", "View", "Not interested", "Cart", "Return", "Click", "Impression"]
    expect(kinds.get_by_role("option")).to_have_text(names)
    console.become("newcomer")
    console.search("no. 07")
    console.press("Buy Mug no. 07", giving)
    history = [{"item_id": "p7", "type": "purchase"}]
    console.expect_ranking(shop.rank(user_id="newcomer", history=history))
    expect(console.ranking).to_contain_text("Because you bought Mug no. 07")
    expect(console.page.locator("main")).not_to_contain_text(re.compile(r"\b(rat(ing|ed?)|film|demo)", re.I))

    for name in ("View", "Not interested", "Click", "Impression"):
        kinds.select_option(label=name)
        console.press(f"{name} Mug no. 07", giving)
    console.press("Save to history")
    expect(console.card("Your events")).to_contain_text("Saved 5 events")
    stored = {past["type"] for past in shop.get("/users/newcomer")["history"]}
    assert stored == {"purchase", "view", "not_interested", "click"}
    expect(giving).to_contain_text("Bought once")


def test_a_history_and_stock_are_in_a_shops_words(visit, shop):
    shop.send(*(event("regular", "p41", "purchase", timestamp=START + day * DAY) for day in range(4)))
    patch = {"item_id": "p41", "price": 2.1, "attributes": {"in_stock": True}}
    shop.call("PATCH", "/items", {"items": [patch]})
    console = visit(shop)
    console.become("regular")
    console.search("p41")
    row = console.card("Choose a few").get_by_role("listitem").first
    for text in ("Bought 4 times", "in stock", "Price 2.10"):
        expect(row).to_contain_text(text)

    # The rows of a log without types are stored as clicks, and only prices tell that they were orders.
    untyped = shop.get("/model") | {"feedback": "positive", "event_types": {}, "attributes": []}
    done = "async (model) => (await import('./static/js/try/wording.js')).eventWords(model, 'click').done"
    assert console.page.evaluate(done, untyped) == "bought"
    assert console.page.evaluate(done, untyped | {"features": []}) == "chosen"


def test_each_purpose_asks_for_its_own_ranking(visit, shop):
    console = visit(shop)
    console.become("c1")
    console.expect_ranking(shop.rank(user_id="c1"))
    assert not set(shop.top(user_id="c1")) & set(shop.top(user_id="c1", only_seen=True))
    console.page.get_by_label("Include seen items").check()
    console.expect_ranking(shop.rank(user_id="c1", exclude_seen=False))
    console.page.get_by_label("Include seen items").uncheck()

    def choose(purpose):
        console.page.get_by_role("radio", name=purpose).check()

    def expect_fields(**fields):
        expected = shop.rank(user_id="c1", **fields)
        console.expect_ranking(expected)
        pasted = paste(console.ranking)[0]["items"]
        assert [one["item_id"] for one in pasted] == [one["item_id"] for one in expected["items"]] != []

    choose("Similar items")
    console.pick("Mug no. 05", console.page.get_by_label("Add an item to match"))
    expect_fields(similar_to=["p5"])
    expect(console.ranking).to_contain_text("Similar to Mug")
    choose("Trending")
    expect_fields(order_by="trending")
    choose("Buy it again")
    expect_fields(only_seen=True)
    expect(console.ranking).to_contain_text("Viewed")
    choose("Basket")
    expect(console.ranking).to_contain_text("The basket is empty")
    for title in ("Mug no. 05", "Mug no. 02"):
        console.pick(title, console.page.get_by_label("Add an item to the basket"))
    expect_fields(goes_with=["p5", "p2"])


def test_an_old_log_is_ranked_as_of_its_end_on_request(visit, new_shop):
    with Server(new_shop()) as shop:
        console = visit(shop)
        console.page.get_by_role("radio", name="Trending").check()
        expect(console.ranking).to_contain_text("these are the favourites of the whole log")
        console.page.get_by_label("As of the log's end").check()
        console.expect_ranking(shop.rank(order_by="trending", timestamp=shop.get("/model")["log_end"]))
        expect(console.ranking).to_contain_text("Often chosen of late")
        expect(console.ranking).not_to_contain_text("favourites of the whole log")
        console.page.goto("about:blank")


def test_an_items_page_shows_its_events_and_withdraws_it(visit, shop):
    shop.call("PATCH", "/items", {"items": [{"item_id": "p33", "attributes": {"margin": 0.4}}]})
    shop.send(*(event(f"fan{n}", "p33", "purchase") for n in range(6)))
    wait_until(lambda: shop.get("/items/p33/activity")["likes_per_day"]["1d"] > 4)
    before = shop.get("/items/p33")
    console = visit(shop, "/#items")
    console.search("Mug no. 33")
    console.card("Catalogue").get_by_role("link", name="Mug no. 33").click()
    facts = console.card("Mug no. 33")
    expect(facts.get_by_role("definition")).to_contain_text(["Borg", "11.25", "0.4"])
    # Six likes with a half-life of a day: 6 ln 2.
    expect(console.card("Recent likes").get_by_role("listitem").nth(3)).to_have_text("4.21 day")
    similar = shop.get("/items/p33/similar?k=8")["items"]
    expect(console.card("Similar items").get_by_role("link")).to_have_text([one["title"] for one in similar])

    console.press("Withdraw")
    console.press("Confirm")
    expect(facts).to_contain_text("withdrawn")
    expect(console.card("Withdrawn items").get_by_role("link")).to_have_text(["Mug no. 33"])
    assert "p33" not in shop.top(k=60)

    console.page.goto(f"{shop.url}/#items")
    console.page.reload()
    console.search("Mug no. 33")
    found = console.card("Catalogue").get_by_role("listitem").first
    expect(found).to_contain_text("Mug no. 33 withdrawn")
    found.get_by_role("link").click()
    console.press("Offer again")
    expect(facts).to_contain_text("on offer")
    expect(console.card("Withdrawn items")).to_contain_text("None")
    expect(console.card("Catalogue")).not_to_contain_text("withdrawn", use_inner_text=True)
    assert shop.get("/items/p33") == before and "p33" in shop.top(k=60)


def test_try_it_follows_what_changed_in_another_view(visit, shop):
    third = shop.rank()["items"][2]
    console = visit(shop)
    console.search(third["title"])
    console.press(third["title"], console.ranking)
    console.dialog.get_by_role("link", name="Item page").click()
    console.press("Withdraw")
    console.press("Confirm")
    expect(console.page.get_by_role("button", name="Offer again")).to_be_visible()
    shop.call("PATCH", "/items", {"items": [{"item_id": "p0", "attributes": {"gift_wrapped": True}}]})

    console.open_view("Try it")
    console.expect_ranking(shop.rank())
    expect(console.page.get_by_role("button", name=third["title"], exact=True)).to_have_count(0)
    console.unfold("Filters")
    expect(console.page.get_by_label("not gift wrapped")).to_be_visible()
    shop.call("PATCH", "/items", {"items": [{"item_id": third["item_id"], "withdrawn": False}]})
