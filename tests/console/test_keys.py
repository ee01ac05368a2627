import re

from playwright.sync_api import expect

from tests.console.driver import READ_KEY, WRITE_KEY, paste, try_example


def test_each_key_is_asked_for_when_needed_and_never_shown(visit, locked_server):
    console = visit(locked_server)
    console.tolerated.append("401")

    def refusals():
        return sum(route["refused"] for route in locked_server.get("/traffic")["routes"])

    refused_before = refusals()
    console.press("Cancel")
    console.press("Enter key")
    for wrong in (WRITE_KEY, "mistyped"):
        with console.page.expect_response("**/access"):
            console.enter_key("read", wrong)
        expect(console.dialog).to_contain_text("That key was refused")
    console.enter_key("read", READ_KEY)
    ranked = locked_server.rank()
    console.expect_ranking(ranked)
    assert paste(console.ranking)[0]["request_id"]

    console.become("1")
    console.rate(ranked["items"][0]["title"], 2)
    stored = locked_server.get("/users/1")["history"]
    console.press("Save to history")
    console.press("Cancel")
    expect(console.card("Your ratings")).to_contain_text("needs a write key")
    assert locked_server.get("/users/1")["history"] == stored
    console.press("Save to history")
    console.enter_key("write", WRITE_KEY)
    expect(console.card("Your ratings")).to_contain_text("Saved 1 rating")
    assert len(locked_server.get("/users/1")["history"]) == len(stored) + 1
    exposed = console.page.content() + str(console.requests)
    assert READ_KEY not in exposed and WRITE_KEY not in exposed
    console.become("nobody")
    expect(console.card("Who is visiting")).to_contain_text("No such user yet")
    assert refusals() == refused_before

    console.page.reload()
    expect(console.titles).to_have_count(10)
    console.press("Forget keys")
    expect(console.dialog).to_have_accessible_name("Enter a read key")


def test_the_report_opens_with_the_key_of_the_console_until_it_is_forgotten(visit, locked_server):
    console = visit(locked_server, "/#models")
    console.enter_key("read", READ_KEY)
    with console.page.expect_popup() as opened:
        console.page.get_by_role("link", name="training report").click()
    report = opened.value.frame_locator("iframe")
    expect(report.get_by_role("heading", level=1)).to_have_text(locked_server.get("/model")["model_version"])
    expect(report.locator("main")).to_have_css("display", "grid")

    console.press("Forget keys")
    expect(opened.value.get_by_role("dialog")).to_have_accessible_name("Enter a read key")
    assert READ_KEY not in opened.value.evaluate("() => JSON.stringify([sessionStorage, localStorage])")


def test_the_api_docs_take_a_key(visit, locked_server):
    console = visit(locked_server, "/docs")
    summaries = console.page.locator(".opblock-summary")
    for path, needs in {"/predict": "read key", "/events": "write or event key", "/readyz": "no key"}.items():
        expect(summaries.filter(has=console.page.locator(f'[data-path="{path}"]'))).to_contain_text(needs)
    console.press("Authorize")
    console.page.locator(".modal-ux input").fill(READ_KEY)
    console.press("Apply credentials")
    console.press("Close", console.page.locator(".auth-btn-wrapper"))
    assert try_example(console.page, "POST", "/rank") == 200


def test_each_route_names_the_scope_that_it_asks_for(locked_server):
    keys = {"read": READ_KEY, "write": WRITE_KEY}
    for path, operations in locked_server.get("/openapi.json")["paths"].items():
        for method, operation in operations.items():
            # A body that no route takes, and an id too long for any, so that nothing is changed.
            address = re.sub(r"{\w+}", "x" * 300, path)
            replies = {
                scope: locked_server.http.request(method, address, content="[", headers={"X-API-Key": key})
                for scope, key in keys.items()
            }
            let_in = [scope for scope, reply in replies.items() if reply.status_code != 403]
            assert let_in == (operation["security"][0]["key"] if operation["security"] else list(keys)), path
