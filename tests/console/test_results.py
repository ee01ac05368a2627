import time
from datetime import UTC, datetime

from playwright.sync_api import expect

from tests.console.driver import paste
from tests.harness import Server, event, run, wait_until
from tests.synthetic import DAY


def test_results_show_a_period_beside_the_one_before(visit, new_shop):
    home = new_shop()
    with Server(home) as shop:
        console = visit(shop, "/#results")
        page = console.page
        expect(page.locator("main")).to_contain_text("No events in this period")
        expect(console.card("What personalisation adds")).to_contain_text("Not measured yet")

        shop.call("PUT", "/scenarios/home", {"k": 3})
        ranking, now = shop.rank(user_id="c1", scenario="home"), time.time()
        best = ranking["items"][0]
        for user, days_ago, value in [("c1", 10, 20), ("c2", 2, 40.5)]:
            then = {"timestamp": now - days_ago * DAY}
            shown = then | {"request_id": ranking["request_id"]}
            shop.send(*(event(user, item["item_id"], "impression", **shown) for item in ranking["items"]))
            shop.send(event(user, best["item_id"], "purchase", value=value, **then))
        shop.send(event("c2", best["item_id"], "return", value=10.5, timestamp=now - DAY))
        shop.send(event("c3", "p1", "purchase", value=7, timestamp=now - DAY))
        shop.rank(query="<b>zzzqqq</b>")
        wait_until(lambda: shop.get("/results")["empty_searches"])
        run("reelrank", "models", "holdout", "--share", 5, home=home)
        page.get_by_label("Period").select_option("Last 7 days")

        value = page.locator(".tile", has=page.get_by_role("heading", name="Value", exact=True))
        expect(value).to_have_text("Value37.00+85.0% from 20.00")
        expect(page.locator(".tile", has_text="Credited value")).to_contain_text("30.00+50.0% from 20.00")
        scenarios = page.get_by_role("table", name="Results by scenario")
        expect(scenarios.get_by_role("rowheader")).to_have_text(["home", "Not from a list"])
        expect(scenarios.get_by_role("cell")).to_contain_text(
            ["3", "1", "1", "30.00", "30.00", "7.00", "0.00"]
        )
        expect(console.card("Best earning").get_by_role("row").last).to_have_text(f"{best['title']}30.00")
        expect(console.card("Most recommended").get_by_role("link")).to_have_count(3)
        expect(console.card("Searches that found nothing").get_by_role("rowheader")).to_have_text(
            "<b>zzzqqq</b>"
        )
        bars = page.get_by_role("img", name="Credited value by day").locator("rect")
        expect(bars).to_contain_text([*[": 0.00"] * 4, ": 40.50", ": -10.50", ": 0.00"])
        by_day, _, overview = paste(page)
        assert by_day["total"]["value"] == 37
        summary = overview["experiments"][-1]["results"]["summary"]
        expect(console.card("What personalisation adds")).to_contain_text(summary.replace("`", ""))

        page.get_by_role("combobox", name="Scenario").select_option("home")
        expect(value).to_contain_text("Value30.00")
        page.get_by_label("From", exact=True).fill(f"{datetime.fromtimestamp(now - 400 * DAY, UTC):%F}")
        expect(value).to_contain_text("Value50.00")
        expect(console.card("By day")).to_contain_text("A bar is 7 days")
        page.get_by_label("To", exact=True).fill("2001-01-01")
        expect(page.locator(".problem")).to_contain_text("a last day that is not before it")
        console.unfold("Show as a table")
        page.set_viewport_size({"width": 320, "height": 640})
        wait_until(lambda: not console.overflows(), 10)

        console.open_view("Models")
        expect(page.locator(".experiment")).to_contain_text("5% of users get the popular list")

        users = (f"c{n}" for n in range(1000))
        console.open_view("Try it")
        console.become(next(user for user in users if shop.rank(user_id=user, explain=True).get("held_out")))
        expect(console.ranking).to_contain_text("This user is in the holdout")
        page.goto("about:blank")
