"""Real Chromium against a real `notifykit start`."""

import os
import re
import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)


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
        page = context.new_page()
        page.errors = []
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert page.errors == []


def sign_in(page, url, printed):
    page.goto(url)
    page.get_by_label("Email").fill(re.search(r"Email +(\S+)", printed)[1])
    page.get_by_label("Password", exact=True).fill(re.search(r"Password +(\S+)", printed)[1])
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("**/t/**")
    return page


@pytest.fixture
def operator_page(browser_page, deployment):
    """Signed in with the login that a first start prints."""
    return sign_in(browser_page, deployment.url, deployment.up().server.log)


@pytest.fixture
def demo_page(browser_page, deployment):
    demo = deployment.spawn("demo", "--port", deployment.port)
    demo.wait_for_log("Ctrl-C")
    yield sign_in(browser_page, deployment.url, demo.log)
    demo.stop()


@pytest.fixture
def check_page():
    def check_page(page):
        """No serious axe finding, and nothing that makes the page scroll sideways."""
        page.evaluate("Promise.allSettled(document.getAnimations().map(animation => animation.finished))")
        options = {"resultTypes": ["violations"], "iframes": False, "preload": False}
        if not page.evaluate("'axe' in window"):
            page.evaluate(Axe().axe_script)
        # `Axe.run` would load the script each time, and carry every rule that passed back to Python.
        found = page.evaluate("options => axe.run(options).then(results => results.violations)", options)
        serious = [one for one in found if one["impact"] in ("serious", "critical")]
        assert {one["id"]: [node["html"] for node in one["nodes"][:3]] for one in serious} == {}, page.url
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url

    return check_page
