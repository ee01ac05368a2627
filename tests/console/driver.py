"""The console as a person finds their way in it: by roles and labels."""

import json
import os
import subprocess

from playwright.sync_api import expect

READ_KEY, WRITE_KEY = "test-read-key", "test-write-key"
PHONE = {"viewport": {"width": 320, "height": 640}, "has_touch": True}


class Console:
    def __init__(self, context, url):
        self.url, self.requests = url, []
        self.origins = [f"{url}/", "data:"]
        # Chromium logs every failed request. A test that causes one names it here.
        self.tolerated = []
        self._messages = []
        context.on("console", lambda message: message.type == "error" and self._messages.append(message.text))
        context.on("weberror", lambda failure: self._messages.append(str(failure.error)))
        context.on(
            "dialog", lambda dialog: (self._messages.append("a script opened a dialog"), dialog.dismiss())
        )
        context.on("request", lambda request: self.requests.append((request.method, request.url)))
        self.page = context.new_page()
        self.ranking, self.editor = self.card("Recommended"), self.card("Shape the list")
        self.titles = self.ranking.locator("li .title")
        self.dialog = self.page.get_by_role("dialog")

    @property
    def errors(self):
        return [text for text in self._messages if not any(part in text for part in self.tolerated)]

    def card(self, name):
        return self.page.get_by_role("region", name=name)

    def press(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def become(self, user_id):
        self.page.get_by_role("textbox", name="User id").fill(user_id)
        self.press("Load")

    def search(self, words):
        self.page.get_by_role("searchbox", name="Search the catalogue").fill(words)

    def rate(self, title, stars):
        self.search(title)
        self.press(f"{stars} of 5", self.stars(title))

    def stars(self, title):
        return self.card("Rate a few").get_by_role("toolbar", name=f"Rate {title}", exact=True)

    def unfold(self, *groups):
        for group in groups:
            self.page.locator("summary", has_text=group).click()

    def add_rule(self, kind):
        self.page.get_by_label("Kind of rule").select_option(kind)
        self.press("Add rule")
        return self.page.locator(".rules > li").last

    def pick(self, title, field):
        """Find an item in a field that suggests some."""
        field.fill(title)
        self.press(title, self.page.get_by_role("group", name="Suggestions"))

    def save_scenario(self, name):
        self.page.get_by_label("Scenario name").fill(name)
        self.press("Save scenario")

    def open_view(self, name):
        self.page.get_by_role("navigation").get_by_role("link", name=name, exact=True).click()

    def overflows(self):
        """Whether the page, or any table in it, is wider than its room."""
        return self.page.evaluate(
            """() => document.documentElement.scrollWidth > innerWidth
                || [...document.querySelectorAll("table")].filter((table) => table.checkVisibility())
                    .some((table) => table.scrollWidth > table.parentElement.clientWidth + 1)"""
        )

    def enter_key(self, scope, key):
        self.page.get_by_role("dialog", name=f"Enter a {scope} key").get_by_label("API key").fill(key)
        self.page.keyboard.press("Enter")

    def expect_ranking(self, reply):
        expect(self.titles).to_have_text([item["title"] for item in reply["items"]])


def paste(within):
    """Run the curl commands at the end of a part of the page, and return their replies."""
    command = within.locator(".curl code").last.text_content()
    variables = {"PATH": os.environ["PATH"], "READ_KEY": READ_KEY, "WRITE_KEY": WRITE_KEY}
    output = subprocess.run(["sh"], input=command, env=variables, capture_output=True, text=True, check=True)
    replies, rest = [], output.stdout
    while rest:
        reply, end = json.JSONDecoder().raw_decode(rest)
        replies.append(reply)
        rest = rest[end:]
    return replies


def chances(reply):
    """Scores are left out, since they move with the clock."""
    return [(item["item_id"], item["probability"]) for item in reply["items"]]


def try_example(page, method, path):
    """Execute an operation in Swagger UI as it is filled in, and return the reply's status."""
    block = page.locator(f".opblock-{method.lower()}", has=page.locator(f'[data-path="{path}"]'))
    block.locator(".opblock-summary-control").click()
    block.get_by_role("button", name="Execute").click()
    status = int(block.locator(".live-responses-table tbody .response-col_status").text_content()[:3])
    # An open block slows every later step.
    block.locator(".opblock-summary-control").click()
    return status
