import re

from playwright.sync_api import expect

from tests.console.driver import paste
from tests.harness import Server, event, wait_until

# Its customers come back to items, so the console starts with seen items included.
SEEN = {"exclude_seen": False}


def test_every_type_of_event_can_be_sent_in_a_shops_words(visit, shop):
    console = visit(shop)
    console.tolerated.append("404")
    giving, kinds = console.card("Choose a few"), console.page.get_by_role("combobox", name="Event")
    names = ["Purchase", "View", "Not interested", "Click", "Impression"]
    expect(kinds.get_by_role("option")).to_have_text(names)
    console.become("newcomer")
    console.search("no. 07")
    console.press("Purchase Mug no. 07", giving)
    history = [{"item_id": "p7", "type": "purchase"}]
    console.expect_ranking(shop.rank(user_id="newcomer", history=history, **SEEN))
    expect(console.ranking).to_contain_text("Because of your purchase: Mug no. 07")
    expect(console.page.locator("main")).not_to_contain_text(re.compile(r"\b(rat(ing|ed?)|film|demo)", re.I))

    for name in names[1:]:
        kinds.select_option(label=name)
        console.press(f"{name} Mug no. 07", giving)
    console.press("Save to history")
    expect(console.card("Your events")).to_contain_text("Saved 5 events")
    stored = {past["type"] for past in shop.get("/users/newcomer")["history"]}
    assert stored == {"purchase", "view", "not_interested", "click"}
    expect(giving).to_contain_text("purchase \N{MULTIPLICATION SIGN} 1")


def test_each_purpose_asks_for_its_own_ranking(visit, shop):
    console = visit(shop)
    console.become("c1")
    console.expect_ranking(shop.rank(user_id="c1", **SEEN))
    expect(console.ranking).to_contain_text("In the history: view")
    console.page.get_by_label("Include seen items").uncheck()
    console.expect_ranking(shop.rank(user_id="c1"))
    expect(console.ranking).not_to_contain_text("In the history")
    first = shop.top(user_id="c1")[0]

    def choose(purpose, **fields):
        console.page.get_by_role("radio", name=purpose).check()
        expected = shop.rank(user_id="c1", **fields)
        console.expect_ranking(expected)
        pasted = paste(console.ranking)[0]["items"]
        assert [one["item_id"] for one in pasted] == [one["item_id"] for one in expected["items"]] != []

    choose("Similar items", similar_to=[first])
    expect(console.ranking).to_contain_text("Similar to Mug")
    choose("Trending", order_by="trending")
    choose("Buy it again", only_seen=True)
    choose("Basket", goes_with=[first])
    console.page.get_by_label("Add an item to the basket").fill("no. 02")
    console.press("Mug no. 02", console.page.get_by_role("group", name="Suggestions"))
    console.expect_ranking(shop.rank(user_id="c1", goes_with=[first, "p2"]))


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


def test_rules_show_what_they_move_and_are_saved_as_a_scenario(visit, shop):
    stock = [{"item_id": f"p{n}", "attributes": {"in_stock": n % 7 > 0}} for n in range(60)]
    shop.call("PATCH", "/items", {"items": stock})
    console = visit(shop)
    page = console.page
    console.unfold("Filters", "Rules", "Scenarios")
    page.get_by_role("group", name="In stock").get_by_label("true").check()
    page.get_by_label("Acme").check()
    page.get_by_label("All but these: Brand").check()
    boost = console.add_rule("Boost by brand")
    boost.get_by_label("Borg").check()
    boost.get_by_label("Factor").fill("50")
    console.add_rule("Limit by brand").get_by_label("Most items").fill("4")
    pin = console.add_rule("Pin an item")
    pin.get_by_label("Place", exact=True).fill("2")
    pin.get_by_role("searchbox").fill("no. 58")
    console.press("Mug no. 58", pin)
    rules = {
        "filter": {"brand": {"not": ["Acme"]}, "in_stock": ["true"]},
        "boost": [{"filter": {"brand": ["Borg"]}, "by": 50}],
        "pin": [{"item_id": "p58", "position": 2}],
        "max_per": {"brand": 4},
        **SEEN,
    }
    console.expect_ranking(shop.rank(**rules))
    expect(console.ranking.locator(".what")).to_contain_text(["boosted \N{MULTIPLICATION SIGN} 50", "pinned"])
    expect(console.titles.nth(1)).to_be_in_viewport()
    newcomers = set(shop.top(**rules)) - set(shop.top())
    expect(console.ranking.locator(".changes")).to_contain_text(f"By the rules: {len(newcomers)} new")

    page.get_by_label("Scenario name").fill("home")
    console.press("Save scenario")
    expect(console.editor).to_contain_text("Saved.")
    assert shop.get("/scenarios/home") == rules
    saved, ranked = paste(page.locator("details", has=page.get_by_label("Scenario name")))
    assert (saved, [one["item_id"] for one in ranked["items"]]) == (rules, shop.top(**rules))

    console.press("Reset")
    console.expect_ranking(shop.rank())
    console.press("Load home")
    console.expect_ranking(shop.rank(scenario="home"))
    expect(page.locator(".rules > li", has_text="Pin at place")).to_contain_text("Mug no. 58")
    console.press("Delete home")
    console.press("Confirm")
    expect(console.editor).to_contain_text("Deleted home")
    assert "home" not in shop.get("/scenarios")["scenarios"]


def test_editing_a_scenario_keeps_what_the_form_cannot_show(visit, shop):
    stored = {
        "k": 3,
        "exclude": ["p1"],
        "filter": {"price": {"not": {"max": 4}}, "item_id": {"not": ["p9"]}},
        "diversity": 0.25,
    }
    shop.call("PUT", "/scenarios/email", stored)
    console = visit(shop)
    console.unfold("Scenarios")
    console.press("Load email")
    console.page.get_by_label("Cole").check()
    console.press("Save scenario")
    console.press("Confirm")
    expect(console.editor).to_contain_text("Saved.")
    assert shop.get("/scenarios/email") == stored | {"filter": stored["filter"] | {"brand": ["Cole"]}}


def test_an_items_page_shows_its_events_and_withdraws_it(visit, shop):
    shop.call("PATCH", "/items", {"items": [{"item_id": "p33", "attributes": {"margin": 0.4}}]})
    shop.send(*(event(f"fan{n}", "p33", "purchase") for n in range(6)))
    wait_until(lambda: shop.get("/items/p33/activity")["likes_per_day"]["1d"] > 4)
    before = shop.get("/items/p33")
    console = visit(shop, "/#items")
    console.search("no. 33")
    console.page.get_by_role("link", name="Mug no. 33").click()
    facts = console.card("Mug no. 33")
    expect(facts.get_by_role("definition")).to_contain_text(["Borg", "11.25", "0.4"])
    # Six likes with a half-life of a day: 6 ln 2.
    expect(console.card("Recent likes").get_by_role("listitem").nth(3)).to_have_text("4.21 day")
    similar = shop.get("/items/p33/similar?k=8")["items"]
    expect(console.card("Similar items").get_by_role("link")).to_have_text([one["title"] for one in similar])

    console.press("Withdraw")
    console.press("Confirm")
    expect(facts).to_contain_text("withdrawn")
    assert "p33" not in shop.top(k=60)
    console.page.reload()
    console.press("Offer again")
    expect(facts).to_contain_text("on offer")
    assert shop.get("/items/p33") == before and "p33" in shop.top(k=60)
