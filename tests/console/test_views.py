import re
import signal

import httpx
import pytest
from playwright.sync_api import expect

from tests.console.driver import PHONE, READ_KEY, paste, try_example
from tests.harness import Server, event, wait_until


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
    ("view", "landmark"),
    [
        ("try", ".ranking"),
        ("page", ".shelf"),
        ("items/1", ".switch"),
        ("results", ".totals"),
        ("models", "table"),
        ("health", ".tiles"),
    ],
)
def test_views_fit_a_small_phone_in_the_dark(visit, server, view, landmark):
    server.send(event("1", "1", "purchase", value=1234567.5))
    console = visit(server, f"/#{view}", **PHONE, color_scheme="dark")
    page = console.page
    expect(page.locator(landmark).first).to_be_visible()
    page.evaluate("() => document.querySelectorAll('details').forEach((one) => (one.open = true))")
    wait_until(lambda: not console.overflows(), 10)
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
