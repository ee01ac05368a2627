"""The manual's examples run, and its references are true."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from reelrank.api.requests import EventReport, RankRequest
from reelrank.engine.ranking import RankedItem
from reelrank.settings import Settings
from tests.harness import Server

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def test_every_curl_example_succeeds(home):
    examples = [
        block
        for page in PAGES
        # That guide is about a shop, and has its own test.
        if page.name != "shop.md"
        for block in blocks(page, "sh")
        if block.startswith("curl ") and "KEY" not in block
    ]
    assert len(examples) >= 7
    strict_curl = 'set -e; curl() { command curl -sS --noproxy "*" --fail-with-body "$@"; echo; }\n'
    with Server(home) as server:
        for example in examples:
            script = strict_curl + re.sub(
                r"(localhost|127\.0\.0\.1):8000", f"127.0.0.1:{server.port}", example
            )
            done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
            assert done.returncode == 0, example + done.stdout + done.stderr
        (shown,) = blocks(PAGES[0], "json")
        real = server.rank(user_id="1")
        assert json.loads(shown).keys() == real.keys()
        assert json.loads(shown)["items"][0].keys() == real["items"][0].keys()


def test_the_api_page_names_every_route_and_every_field_of_a_ranking_and_an_event(home):
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    listed = set()
    for row in re.findall(r"^\| (`(?:GET|POST|PUT)\b.*?) \|", page, re.MULTILINE):
        listed |= {re.sub(r"\{\w+\}", "{}", path) for path in re.findall(r"/[^`?]*", row)}
    with Server(home) as server:
        served = {re.sub(r"\{\w+\}", "{}", path) for path in server.get("/openapi.json")["paths"]}
    assert listed - {"/", "/docs"} == served
    fields = [*RankRequest.model_fields, *EventReport.model_fields, *RankedItem.__struct_fields__]
    assert [name for name in fields if not re.search(rf'[`"]{name}\b', page)] == []


def test_the_settings_page_lists_every_setting():
    page = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    for name, field in Settings.model_fields.items():
        hidden = field.default is None or not str(field.default)
        default = "" if hidden else f"`{str(field.default).lower()}`"
        assert f"| `REELRANK_{name.upper()}` | {default} | {field.description} |" in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
