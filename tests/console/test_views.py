import re
import signal

import httpx
import msgspec
import pytest
from playwright.sync_api import expect

from reelrank.bundle import files
from reelrank.bundle.verdict import Verdict
from reelrank.registry import Registry
from tests.console.driver import READ_KEY, paste, try_example
from tests.harness import Server, event, publish_variant, wait_until


def test_models_shows_roles_verdicts_click_rates_and_the_report(visit, home):
    registry = Registry.at(home)
    active, canary = registry.active(), publish_variant(registry)
    verdict = Verdict(False, "AUC fell <b>beyond</b> noise.", active, 1200, {"candidate": {"auc": 0.512}})
    registry.write(f"versions/{canary}/{files.VERDICT}", msgspec.json.encode(verdict))
    registry.promote(canary, 10)
    with Server(home) as server:
        shown = {"request_id": f"{active}.1"}
        server.send(*(event("1", item, "impression", **shown) for item in "1234"), event("1", "1", **shown))
        console = visit(server, "/#models")
        newer, older = (console.page.locator(".version").nth(at) for at in range(2))
        for text in (canary, "canary · 10% of users", "rejected", verdict.reason, "0.512"):
            expect(newer).to_contain_text(text)
        ndcg = registry.manifest(active).metrics["most_liked"]["ndcg@10"]
        for text in ("active · 90% of users", "25.0% 1 click on 4 shown", f"{ndcg:.3f}"):
            expect(older).to_contain_text(text)
        expect(console.card("Canary against active").locator(".contender")).to_contain_text(
            [f"{canary}None yet", f"{active}25.0%"]
        )
        assert paste(console.page) == [server.get("/models")]
        with console.page.expect_popup() as opened:
            older.get_by_role("link", name="training report").click()
        expect(opened.value.get_by_role("heading", level=1)).to_have_text(active)


def test_health_follows_the_traffic(visit, server):
    page = visit(server, "/#health").page
    expect(page.locator(".tile", has_text="Store")).to_contain_text("OK")
    server.call("POST", "/predict/batch", {"instances": [{"item_id": "1", "context": {"device": "fridge"}}]})
    expect(page.get_by_role("row", name="/predict/batch").get_by_role("cell").first).to_have_text("1")
    expect(page.get_by_role("region", name="Unknown values")).to_contain_text("device")
    traffic, model = paste(page)
    assert traffic["scored"] and model["store"]["condition"] == "ok"


def test_health_tells_refusals_from_failures_and_new_visitors_from_unknown_values(visit, home):
    with Server(home) as server:
        assert [server.http.post("/rank", json={"k": 0}).status_code for _ in range(3)] == [422] * 3
        assert server.http.post("/rnak", json={}).status_code == 404
        page = visit(server, "/#health").page
        expect(page.locator(".tile", has_text="Refused or failed")).to_contain_text("100%4 refused")

        for user_id in ("1", "someone-new"):
            server.rank(user_id=user_id)
        expect(page.get_by_role("listitem").filter(has_text="New visitors")).to_contain_text("50%")
        expect(page.get_by_role("region", name="Unknown values")).to_contain_text("None")

        server.signal(signal.SIGSTOP)
        expect(page.get_by_text(re.compile(r"These figures are \d+ s old"))).to_be_visible(timeout=15_000)
        server.signal(signal.SIGCONT)
        expect(page.locator(".age")).to_be_hidden()
        page.goto("about:blank")


def test_traffic_is_summed_over_the_workers(locked_server):
    headers = {"X-API-Key": READ_KEY, "Connection": "close"}
    with httpx.Client(base_url=locked_server.url, headers=headers, trust_env=False, timeout=60) as client:

        def predictions():
            rows = [one for one in client.get("/traffic").json()["routes"] if one["route"] == "/predict"]
            return rows[0] if rows else {"requests": 0, "refused": 0}

        before = predictions()
        for body in [{"item_id": "1"}] * 20 + [{}]:
            client.post("/predict", json=body)
        # A worker counts a request just after it has answered.
        wait_until(lambda: predictions()["requests"] == before["requests"] + 21)
        row = predictions()
    assert (row["refused"], row["failed"]) == (before["refused"] + 1, 0)
    assert 0 < row["p50"] <= row["p99"]


@pytest.mark.parametrize(
    ("view", "landmark"), [("try", ".ranking"), ("models", "table"), ("health", ".tiles")]
)
def test_views_fit_a_small_phone_in_the_dark(visit, server, view, landmark):
    phone = {"viewport": {"width": 320, "height": 640}, "has_touch": True, "color_scheme": "dark"}
    page = visit(server, f"/#{view}", **phone).page
    expect(page.locator(landmark)).to_be_visible()
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 320
    expect(page.locator("html")).to_have_css("background-color", "rgb(17, 20, 23)")


def test_the_api_docs_describe_every_shape_that_they_name(server):
    reply = server.http.get("/openapi.json")
    named = set(re.findall(r"#/components/schemas/(\w+)", reply.text))
    assert {"RankReply", "Problem"} <= named <= set(reply.json()["components"]["schemas"])


def test_every_example_in_the_api_docs_works_in_order(visit, server):
    page = visit(server, "/docs").page
    paths = server.get("/openapi.json")["paths"]
    operations = [(method, path) for path, methods in paths.items() for method in methods]
    expect(page.locator(".opblock-summary-path")).to_have_text([path for _, path in operations])
    assert {one: try_example(page, *one) for one in operations} == dict.fromkeys(operations, 200)
