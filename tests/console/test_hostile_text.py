from urllib.parse import quote

from playwright.sync_api import expect

from tests.console.driver import paste

TITLE = "<img src=x onerror=alert(1)>"
ITEM_ID = "it's/a?b#c%2F $(echo x) `echo y` \\ \"!\n\x1b\u202e"
USER_ID = "o'brien/<b>$HOME</b>"


def test_markup_stays_text_and_the_curl_commands_survive_any_id(console, server):
    path = f"/items/{quote(ITEM_ID, safe='')}"
    server.call("PUT", path, {"title": TITLE, "genres": ["<script>alert(2)</script>"]})
    console.become(USER_ID)
    expect(console.card("Who is visiting")).to_contain_text("No such user yet")
    console.rate(TITLE, 5)
    expect(console.card("Your ratings")).to_contain_text(USER_ID)
    assert paste(console.card("Rate a few"))[0]["items"][0]["item_id"] == ITEM_ID

    console.press(TITLE, console.card("Your ratings"))
    expect(console.dialog).to_have_accessible_name(TITLE)
    expect(console.dialog).to_contain_text("<script>alert(2)</script>")
    _, explained, similar = paste(console.dialog)
    assert "logit" in explained
    assert similar == server.get(f"{path}/similar?k=7")
    assert console.dialog.locator(".curl code").text_content().replace("\n", "").isprintable()
    expect(console.page.locator("main").locator("img, script, b")).to_have_count(0)

    assert paste(console.card("Your ratings")) == [{"accepted": 1, "duplicates": 0}]
    history = server.get(f"/users/{quote(USER_ID, safe='')}")["history"]
    assert [entry["item_id"] for entry in history] == [ITEM_ID]

    server.call("PATCH", "/items", {"items": [{"item_id": ITEM_ID, "attributes": {"note": TITLE}}]})
    console.dialog.get_by_role("link", name="Item page").click()
    expect(console.card(TITLE).get_by_role("definition").last).to_have_text(TITLE)
    assert paste(console.page.locator(".item-page"))[0]["item"]["item_id"] == ITEM_ID
    expect(console.page.locator("main").locator("img, script, b")).to_have_count(0)


def test_the_policy_allows_no_inline_code_and_no_other_origin(server):
    policy = server.http.get("/").headers["Content-Security-Policy"]
    sources = {source for directive in policy.split(";") for source in directive.split()[1:]}
    assert policy.startswith("default-src 'none'")
    assert sources == {"'none'", "'self'", "'script'"}
