import re

import pytest
from playwright.sync_api import expect

from tests.console.driver import paste


@pytest.fixture(scope="module", autouse=True)
def stock(shop):
    """Every seventh mug is sold out."""
    items = [
        {"item_id": f"p{n}", "attributes": {"in_stock": n % 7 > 0, "maker": f"M{n % 5}"}} for n in range(60)
    ]
    shop.call("PATCH", "/items", {"items": items})


def test_rules_show_what_they_move_and_are_saved_as_a_scenario(visit, shop):
    console = visit(shop)
    page = console.page
    console.unfold("Filters", "Rules", "Scenarios")
    page.get_by_label("in stock", exact=True).check()
    page.get_by_label("Acme").check()
    page.get_by_label("All but these: Brand").check()
    boost = console.add_rule("Boost by brand")
    boost.get_by_label("Borg").check()
    boost.get_by_label("Factor").fill("50")
    console.add_rule("Limit by brand").get_by_label("Most items").fill("4")
    pin = console.add_rule("Pin an item")
    pin.get_by_label("Place", exact=True).fill("2")
    console.pick("Mug no. 58", pin.get_by_role("searchbox"))
    rules = {
        "filter": {"brand": {"not": ["Acme"]}, "in_stock": ["true"]},
        "boost": [{"filter": {"brand": ["Borg"]}, "by": 50}],
        "pin": [{"item_id": "p58", "position": 2}],
        "max_per": {"brand": 4},
    }
    console.expect_ranking(shop.rank(**rules))
    expect(console.ranking).to_contain_text("boosted \N{MULTIPLICATION SIGN} 50")
    expect(console.ranking.locator(".what").nth(1)).to_contain_text("pinned")
    expect(console.titles.nth(1)).to_be_in_viewport()
    newcomers = set(shop.top(**rules)) - set(shop.top())
    expect(console.ranking.locator(".changes")).to_contain_text(f"By the rules: {len(newcomers)} new")

    console.save_scenario("home")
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


def test_a_rule_that_does_nothing_says_why_beside_its_fields(visit, shop):
    console = visit(shop)
    page = console.page
    console.unfold("Filters", "Rules", "Scenarios")
    page.get_by_label("in stock", exact=True).check()
    console.add_rule("Pin an item")
    first, second, boost, _, cap = (page.locator(".rules > li").nth(at) for at in range(5))
    expect(first).to_contain_text("Find the item to pin. Until then, this rule does nothing.")
    console.pick("Mug no. 07", first.get_by_role("searchbox"))
    expect(first).to_contain_text(re.compile("does not pass the filter on .in stock."))

    console.pick("Mug no. 08", console.add_rule("Pin an item").get_by_role("searchbox"))
    expect(console.titles.nth(1)).to_have_text("Mug no. 08")
    place = second.get_by_label("Place", exact=True)
    for typed, hint in {
        "11": "only 10 places",
        "1.5": "a whole number",
        "1": "Another pin has place 1",
    }.items():
        place.fill(typed)
        expect(place).to_have_accessible_description(re.compile(hint))

    console.add_rule("Boost by brand").get_by_label("Borg").check()
    boost.get_by_label("Factor").fill("0")
    expect(boost).to_contain_text("The factor must be above 0")
    console.add_rule("Limit by brand")
    console.add_rule("Limit by brand").get_by_label("Most items").fill("1")
    expect(cap).to_contain_text("There is a limit by brand already")
    console.expect_ranking(shop.rank(filter={"in_stock": True}, max_per={"brand": 2}))
    console.save_scenario("unfinished")
    expect(console.editor).to_contain_text("Not saved. Another pin has place 1")
    assert "unfinished" not in shop.get("/scenarios")["scenarios"]


def test_options_that_the_server_refuses_leave_the_list_in_view(console, server):
    console.tolerated.append("422")
    console.expect_ranking(server.rank())
    console.page.get_by_label("Length").fill("1000000")
    expect(console.ranking.get_by_role("alert")).to_contain_text("does not follow your last change")
    console.expect_ranking(server.rank())
    console.page.get_by_label("Length").fill("3")
    console.expect_ranking(server.rank(k=3))
    expect(console.ranking.get_by_role("alert")).to_have_count(0)


def test_a_value_that_is_typed_is_saved_by_the_next_click(visit, shop):
    console = visit(shop)
    console.unfold("Filters", "Scenarios")
    console.page.get_by_label("Scenario name").fill("typed")
    console.page.get_by_role("combobox", name="Maker").press_sequentially("M3")
    console.page.get_by_role("button", name="Save scenario").click(delay=300)
    expect(console.editor).to_contain_text("Saved.")
    assert shop.get("/scenarios/typed") == {"filter": {"maker": ["M3"]}}


def test_rules_hold_between_their_dates_and_a_scenario_can_be_public(visit, shop):
    stored = {"boost": [{"filter": {"brand": ["Dune"]}, "by": 9, "until": "2001-01-01T12:00:30+02:00"}]}
    shop.call("PUT", "/scenarios/season", stored)
    console = visit(shop)
    console.unfold("Scenarios")
    console.press("Load season")
    boost = console.page.locator(".rules > li").first
    expect(boost.get_by_label("Until")).to_have_value("2001-01-01T10:00")
    expect(boost).to_contain_text("It has ended")

    pins = [
        {"item_id": "p11", "position": 1, "until": "2998-12-31"},
        {"item_id": "p12", "position": 1, "from": "2999-01-01"},
    ]
    for title, end, day in [("Mug no. 11", "Until", "2998-12-31"), ("Mug no. 12", "From", "2999-01-01")]:
        pin = console.add_rule("Pin an item")
        console.pick(title, pin.get_by_role("searchbox"))
        pin.get_by_label("Place", exact=True).fill("1")
        pin.get_by_text("Dates").click()
        pin.get_by_label(end, exact=True).fill(day)
    expect(pin).to_contain_text("It has not started yet")
    expect(console.titles.first).to_have_text("Mug no. 11")

    console.page.get_by_label("Public").check()
    console.press("Save scenario")
    console.press("Confirm")
    expect(console.editor).to_contain_text("season public")
    assert shop.get("/scenarios/season") == stored | {"pin": pins, "public": True}
