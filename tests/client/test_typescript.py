"""The packed TypeScript client against a real server, in Node and in Chromium, and the example storefront."""

import json
import os
import shutil
import time
from urllib.parse import parse_qs, urlsplit

import jwt
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.client.typescript import PACKAGE, ROOT, call, install_packed
from tests.harness import Process, Server, free_port, wait_until
from tests.synthetic import genre_of

SECRET = "s" * 32
TOOLS = PACKAGE / "node_modules" / ".bin"
# The limit only ends a hang.
PATIENCE_MS = 30_000


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return install_packed(tmp_path_factory.mktemp("node"))


@pytest.fixture(scope="module")
def origin():
    return f"http://127.0.0.1:{free_port()}"


@pytest.fixture(scope="module")
def server(new_home, origin):
    keys = {"read_keys": "backend", "write_keys": "backend", "event_keys": "page", "token_secret": SECRET}
    with Server(new_home(), cors_origins=origin, **keys) as running:
        running.http.headers["X-API-Key"] = "backend"
        running.call("PUT", "/scenarios/home", {"public": True})
        yield running


@pytest.fixture(scope="module")
def browser(installed, server, origin):
    """With the storefront running."""
    settings = {"BACKEND_KEY": "backend", "EVENT_KEY": "page", "REELRANK_TOKEN_SECRET": SECRET}
    settings |= {"REELRANK_URL": server.url, "PORT": origin.rpartition(":")[2]}
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert path, "these tests need chromium on PATH"
    expect.set_options(timeout=PATIENCE_MS)
    shop = Process()
    shop.launch(
        ["node", ROOT / "examples/storefront/server.mjs"], installed / "shop.log", os.environ | settings
    )
    with shop, sync_playwright() as playwright:
        shop.wait_ready(lambda: origin in shop.log)
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1200, "height": 600}) as context:
        context.set_default_timeout(PATIENCE_MS)
        errors = []
        context.on("weberror", lambda error: errors.append(error.error))
        yield context.new_page()
    assert errors == []


def history(server, user_id):
    entries = server.http.get(f"/users/{user_id}").json().get("history", [])
    return [(entry["type"], entry["item_id"]) for entry in entries]


def test_it_has_no_dependency_and_works_in_node(installed, server):
    assert [path.name for path in installed.glob("node_modules/[!.]*")] == ["reelrank-client"]
    token = jwt.encode({"sub": "zoë/1", "exp": time.time() + 600}, SECRET)
    settings = os.environ | {"REELRANK_URL": server.url, "USER_TOKEN": token}
    call(
        "node",
        "--test",
        shutil.copy(PACKAGE / "test/client.test.mjs", installed),
        cwd=installed,
        env=settings,
    )


def test_its_types_agree_with_those_made_from_the_schema(installed, server):
    (installed / "openapi.json").write_text(json.dumps(server.get("/openapi.json")))
    call(TOOLS / "openapi-typescript", "openapi.json", "--output", "generated.ts", cwd=installed)
    checked = shutil.copy(PACKAGE / "test/schema.ts", installed)
    flags = "--noEmit --strict --module nodenext --target es2022 --skipDefaultLibCheck"
    call(TOOLS / "tsc", *flags.split(), checked, cwd=installed)


@pytest.fixture
def bare(page, installed, server, origin):
    """A tall, empty page with the packed client's `shopper`."""
    built = installed / "node_modules" / "reelrank-client" / "dist"
    script = f"""
        import {{ Client, Shopper }} from "/packed/index.js";
        window.shopper = new Shopper(new Client({{ url: "{server.url}", key: "page", timeoutMs: 30000 }}));
    """
    page.route("**/packed/*", lambda route: route.fulfill(path=built / route.request.url.rpartition("/")[2]))
    page.goto(f"{origin}/style.css")
    page.set_content(
        '<p id="top">top</p><p id="hidden" hidden>x</p><p id="low" style="margin-top: 3000px">low</p>'
    )
    page.add_script_tag(content=script, type="module")
    page.wait_for_function("window.shopper")
    page.unroute("**/packed/*")
    return page


def test_an_impression_is_reported_once_when_its_item_comes_into_view(bare):
    def next_events(action):
        with bare.expect_response("**/events") as reply:
            bare.evaluate(action)
        assert reply.value.ok
        events = reply.value.request.post_data_json["events"]
        return [(one["type"], one["item_id"], one["position"], one["request_id"]) for one in events]

    watch = """document.querySelectorAll("p").forEach((p, at) =>
        shopper.watch(p, {item_id: p.id, position: at + 1, request_id: "r"}))"""
    assert next_events(watch) == [("impression", "top", 1, "r")]
    assert next_events("document.body.style.height = 0; low.scrollIntoView()") == [
        ("impression", "low", 3, "r")
    ]
    again = """async () => {
        scrollTo(0, 0);
        await new Promise((done) => setTimeout(done, 700));
        shopper.track({type: "view", item_id: "top", position: 1, request_id: "r"});
    }"""
    assert next_events(again) == [("view", "top", 1, "r")]


def test_an_event_survives_leaving_the_page(bare, server):
    visitor = bare.evaluate("shopper.visitorId")
    bare.evaluate('shopper.track({type: "cart", item_id: "3"}); location.href = "about:blank"')
    assert wait_until(lambda: history(server, visitor)) == [("cart", "3")]


def test_a_visitor_browses_searches_and_signs_in(page, server, origin):
    def shown(heading):
        cards = page.locator("section", has=page.get_by_role("heading", name=heading)).locator(".card")
        expect(cards.first).to_be_visible()
        return [parse_qs(urlsplit(card.get_attribute("href")).query)["item"][0] for card in cards.all()]

    page.goto(origin)
    first = shown("For you")
    assert len(set(shown(""))) == 24

    title = server.get("/items/33")["title"]
    page.get_by_label("Search").fill(title)
    page.keyboard.press("Enter")
    assert shown("Results for")[0] == "33"
    page.locator(".card").first.click()
    expect(page.get_by_role("heading", name=title)).to_be_visible()
    assert [genre_of(item) for item in shown("More like this")].count(genre_of(33)) >= 4
    page.get_by_role("button", name="Add to cart").click()

    page.get_by_role("link", name="The film shop").click()
    assert len(shown(f"Because you liked {title}")) == 6
    page.get_by_label("Customer").fill("newcomer")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out newcomer")).to_be_visible()
    assert history(server, "newcomer") == [("view", "33"), ("cart", "33")]
    assert shown("For you") == server.top(scenario="storefront-for-you", user_id="newcomer") != first

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Customer")).to_be_visible()
    assert shown("For you") == server.top(scenario="storefront-for-you")
