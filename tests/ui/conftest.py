"""`sidecall ui`, and real Chromium."""

import contextlib
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from ui_kit import Receiver, Ui
from wire import PATIENCE

AXE = Path(__file__).with_name("node_modules") / "axe-core/axe.min.js"


@pytest.fixture
def ui(binary, tmp_path, monkeypatch):
    """`ui(*flags)` starts one."""
    monkeypatch.chdir(tmp_path)

    def start(*flags, **variables):
        started = Ui(*flags, **variables)
        running.callback(started.stop)
        return started

    with contextlib.ExitStack() as running:
        yield start


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


# Playwright keeps an event loop on this thread, which async tests in other modules must not meet.
@pytest.fixture(scope="module")
def browser(chromium):
    expect.set_options(timeout=PATIENCE * 500)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """`visit(link)` is a page that has signed in, on a phone unless `options` say otherwise. A test
    fails if a page throws, breaks its content policy, or loads anything from elsewhere."""
    faults = []

    def sign_in(link, **options):
        options = {"viewport": {"width": 375, "height": 700}, "locale": "en-GB"} | options
        site = link.partition("/sign-in")[0]
        context = contexts.enter_context(browser.new_context(base_url=site, **options))
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(site) or faults.append(sent.url))
        page.goto(link)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("heading", name="Inbox").wait_for()
        return page

    with contextlib.ExitStack() as contexts:
        yield sign_in
    assert faults == []


@pytest.fixture
def audit(request):
    """`audit(page)` fails if axe finds any fault, or if the page is wider than its window.

    It is slow, and a page looks the same on both stores. So a test that runs on each store has its
    pages audited only on SQLite.
    """
    if "each_store" in request.fixturenames and request.getfixturevalue("each_store") == "database":
        return lambda page: None
    source = AXE.read_text()

    def check(page):
        if not page.evaluate("'axe' in window"):
            page.evaluate(source)
        found = page.evaluate("axe.run({resultTypes: ['violations']}).then(it => it.violations)")
        assert [(each["id"], each["nodes"][0]["html"]) for each in found] == [], page.url
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url

    return check
