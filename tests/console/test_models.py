import time

import msgspec
from playwright.sync_api import expect

from reelrank.bundle import files
from reelrank.bundle.verdict import Check, Verdict
from reelrank.experiments.lift import Lift
from reelrank.experiments.results import Look, Results
from reelrank.registry import Registry
from reelrank.state import Run
from tests.console.driver import PHONE, paste
from tests.harness import Server, event, publish_variant, wait_until


def version_card(console, version):
    return console.page.locator(".version", has=console.page.get_by_role("heading", name=version))


def test_a_canary_gets_a_verdict_over_one_period_and_a_rollback_shows(visit, home):
    registry = Registry.at(home)
    active, canary = registry.active(), publish_variant(registry)
    checks = (Check("new", "auc", 0.712, 0.715, 0.003, 0.008),)
    verdict = Verdict(True, "No <b>worse</b>.", active, 1200, checks=checks)
    registry.write(f"versions/{canary}/{files.VERDICT}", msgspec.json.encode(verdict))
    with Server(home) as server:
        shown = {"request_id": f"{active}.1"}
        server.send(*(event("1", item, "impression", **shown) for item in "1234"), event("1", "1", **shown))
        console = visit(server, "/#models", **PHONE)
        page, older, newer = console.page, version_card(console, active), version_card(console, canary)
        ndcg = registry.manifest(active).metrics["most_liked"]["ndcg@10"]
        for text in ("active · 100% of users", "25.0% 1 click on 4 shown", f"{ndcg:.3f}"):
            expect(older).to_contain_text(text)
        assert paste(page)[0] == server.get("/models")

        experiment = registry.promote(canary, 64.1).canary_experiment
        for text in ("canary · 64.1% of users", verdict.reason, "0.0030 worse, within 0.0080"):
            expect(newer).to_contain_text(text)
        expect(older).to_contain_text("active · 35.9% of users")
        expect(page.locator(".verdict")).to_contain_text("too early")

        earlier = Results(looks=(Look(time.time() - 600, Lift("too early", 0.5, -1, 2)),))
        registry.write(f"experiments/{experiment.id}.json", msgspec.json.encode(earlier))
        users = [f"u{n}" for n in range(200)]
        versions = [server.predict(user_id=user, item_id="1")["model_version"] for user in users]
        for user, version in zip(users, versions, strict=True):
            clicks = [event(user, item) for item in ("123" if version == canary else "1")]
            server.send(*(event(user, item, "impression") for item in "1234"), *clicks)
        expect(page.locator(".verdict")).to_contain_text(f"{canary} is better than {active}")
        expect(page.locator(".verdict")).to_contain_text("+200.0%, with a 95% interval")
        # Without the four that the active version showed before the experiment.
        expect(page.get_by_role("row", name="Likes")).to_contain_text(
            f"25.0% of {4 * versions.count(active)} shown"
        )
        expect(page.get_by_role("img", name="lift went from +50.0% to +200.0%")).to_be_visible()
        expect(page.get_by_role("row", name="Likes").get_by_role("cell").last).to_have_text("Better")
        for width in (1440, 900, 320):
            page.set_viewport_size({"width": width, "height": 640})
            wait_until(lambda: not console.overflows(), 10)

        registry.rollback()
        expect(console.card("History").get_by_role("listitem").first).to_contain_text(
            f"Rolled back from {canary} to {active}"
        )
        expect(page.locator(".experiment")).to_contain_text("rolled back")
        with page.expect_popup() as opened:
            older.get_by_role("link", name="training report").click()
        expect(opened.value.get_by_role("heading", level=1)).to_have_text(active)
        assert opened.value.evaluate("() => document.documentElement.scrollWidth") <= 320
        page.goto("about:blank")


def test_the_last_retraining_runs_are_listed_with_their_reasons(visit, server):
    runs = visit(server, "/#models").card("Retraining runs")
    expect(runs).to_contain_text("None yet")
    registry = Registry.at(server.home)
    registry.record_run(Run("nothing new", ended=time.time()))
    registry.record_run(Run("bad data", reason="Half of the <b>rows</b> are gone.", ended=time.time()))
    expect(runs.get_by_role("listitem")).to_contain_text(
        ["bad data Half of the <b>rows</b> are gone.", "nothing new"]
    )
    expect(runs).to_contain_text("Retraining needs attention")


def test_a_version_leads_with_its_figures_in_live_time(visit, shop):
    model = shop.get("/model")
    card = version_card(visit(shop, "/#models"), model["model_version"])
    ndcg = [f"{figures['ndcg@10']:.3f}" for figures in model["replay"].values()]
    expect(card.locator(".against-rules")).to_have_text(model["against_rules"])
    expect(card.locator(".glance").first).to_have_text(f"Live-time NDCG@10{ndcg[0]}")
    table = card.get_by_role("table").first
    expect(table.get_by_role("columnheader")).to_contain_text(
        ["Model", "Most liked", "Buy it again", "Trending"]
    )
    expect(table.get_by_role("row").nth(1).get_by_role("cell")).to_have_text(ndcg)


def test_a_version_that_cannot_load_and_a_store_that_is_down_are_told(visit, home, redis_server):
    registry = Registry.at(home)
    sound, broken = registry.active(), publish_variant(registry)
    with Server(home, redis_url=redis_server.url) as server:
        console = visit(server, "/#models")
        expect(version_card(console, sound)).to_contain_text("None yet")
        registry.write(f"versions/{broken}/{files.ITEM_VECTORS}", b"damaged")
        registry.change(lambda state: state.promoted(broken, ""))
        redis_server.kill()

        expect(version_card(console, broken)).to_contain_text("named active, but not serving")
        expect(version_card(console, broken)).not_to_contain_text("of users")
        expect(version_card(console, sound)).to_contain_text("still serving · 100% of users")
        expect(console.page.locator(".notice.bad").first).to_contain_text(files.ITEM_VECTORS)
        expect(version_card(console, sound)).to_contain_text("Unavailable")
        console.page.goto("about:blank")
