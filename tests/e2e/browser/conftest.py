"""Real Chromium against a real `notifykit start`."""

import os
import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.e2e.browser.steps import HOLD_REFRESHES, sign_in, wait_for_load

TIMEOUT_MS = 60_000  # Only a failing test waits this long, so it allows for a very busy machine.
expect.set_options(timeout=TIMEOUT_MS)

# `Axe.run` would load the script each time, and carry every rule that passed back to Python.
RUN_AXE = """async () => {
  await Promise.allSettled(document.getAnimations().map(animation => animation.finished));
  const {violations} = await axe.run({resultTypes: ["violations"], iframes: false, preload: false});
  return violations.filter(one => ["serious", "critical"].includes(one.impact));
}"""


@pytest.fixture(scope="module")
def chromium():
    """Lasts one module, because Django refuses database calls in a thread where Playwright's event loop runs."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def browser_page(chromium):
    """A test that uses it fails on any error in the browser's console, a refusal by the CSP included."""
    with chromium.new_context(timezone_id="Asia/Kolkata", permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.errors = []
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert page.errors == []


@pytest.fixture
def operator_page(deployment, browser_page):
    """Signed in with the login that a first start prints. The page closes first, or a refresh could log an error."""
    browser_page.goto(deployment.up().url)
    sign_in(browser_page, deployment.server.log)
    return browser_page


@pytest.fixture
def check_page():
    def check_page(page):
        """No serious axe finding, and nothing that makes the page scroll sideways."""
        wait_for_load(page)
        if not page.evaluate("'axe' in window"):
            page.evaluate(Axe().axe_script)
        page.evaluate(HOLD_REFRESHES)
        serious = page.evaluate(RUN_AXE)
        page.evaluate("releaseRefreshes()")
        assert {one["id"]: [node["html"] for node in one["nodes"][:3]] for one in serious} == {}, page.url
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url

    return check_page
