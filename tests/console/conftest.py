"""Headless Chromium and real servers. Every test also fails on a script error or a foreign request."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.driver import READ_KEY, WRITE_KEY, Console
from tests.console.fits import fit_shop
from tests.harness import Server

# The limit only ends a hang.
PATIENCE_MS = 30_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="package")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert path, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="package")
def server(new_home):
    with Server(new_home()) as running:
        yield running


@pytest.fixture(scope="package")
def locked_server(new_home):
    with Server(new_home(), read_keys=READ_KEY, write_keys=WRITE_KEY, workers=2) as running:
        running.http.headers["X-API-Key"] = READ_KEY
        yield running


@pytest.fixture(scope="package")
def new_shop(once, tmp_path_factory):
    return lambda: shutil.copytree(once("console-shop", fit_shop), tmp_path_factory.mktemp("shop") / "home")


@pytest.fixture(scope="package")
def shop(new_shop):
    with Server(new_shop()) as running:
        yield running


@pytest.fixture
def visit(browser):
    """Open a page of a server in a fresh profile. Keyword arguments describe the device."""
    opened = []

    def open_page(server, path="/", **device):
        context = browser.new_context(**{"reduced_motion": "reduce", **device})
        context.set_default_timeout(PATIENCE_MS)
        opened.append(Console(context, server.url))
        opened[-1].page.goto(server.url + path)
        return opened[-1]

    yield open_page
    for console in opened:
        console.page.context.close()
        assert console.errors == []
        assert [url for _, url in console.requests if not url.startswith(tuple(console.origins))] == []


@pytest.fixture
def console(visit, server):
    return visit(server)
