"""Steps that wait for the whole page.

Playwright acts on an element as soon as it is parsed. On a busy machine, the rest of the page may then be missing, and
its scripts may not have run.
"""

import re

from playwright.sync_api import expect

LOADED = "() => document.readyState === 'complete' || new Promise(done => addEventListener('load', () => done()))"
# A part that refreshes itself must not be replaced during a click, which would be lost, or during an axe run.
HOLD_REFRESHES = """() => {
  const hold = event => event.target.matches("[data-live]") && event.preventDefault();
  addEventListener("htmx:beforeSwap", hold);
  window.releaseRefreshes = () => removeEventListener("htmx:beforeSwap", hold);
}"""
NOTE_FIRST_CHANGE = """button => new MutationObserver(() => {
  document.documentElement.dataset.buttonSaid ??= button.textContent;
}).observe(button, {childList: true})"""


def wait_for_load(page):
    """Wait until the present document of a page or a frame has loaded."""
    page.locator("html").evaluate(LOADED)


def follow(page, control):
    """Click a link or a form's button, and wait until the page or the frame has loaded the next document."""
    control.wait_for()  # It may come with a refresh.
    page.locator("html").evaluate(HOLD_REFRESHES)
    page.locator("html").evaluate("html => { html.dataset.left = '' }")
    control.click()
    page.locator("html:not([data-left])").wait_for(state="attached")
    wait_for_load(page)


def open_link(page, name):
    follow(page, page.get_by_role("link", name=name, exact=True).first)


def open_section(page, name):
    follow(page, page.get_by_role("navigation", name="Sections").get_by_role("link", name=name))


def press(page, name):
    follow(page, page.get_by_role("button", name=name, exact=True).first)


def press_copy(page):
    """Press the first Copy button. It says "Copied" too briefly for polling to be sure of seeing it."""
    button = page.get_by_role("button", name="Copy").first
    button.evaluate(NOTE_FIRST_CHANGE)
    button.click()
    expect(page.locator("html")).to_have_attribute("data-button-said", "Copied")


def sign_in(page, printed):
    """Fill in the sign-in page with the login that a process has printed."""
    page.get_by_label("Email").fill(re.search(r"Email +(\S+)", printed)[1])
    page.get_by_label("Password", exact=True).fill(re.search(r"Password +(\S+)", printed)[1])
    press(page, "Sign in")


def create_key(page, deployment):
    open_section(page, "API keys")
    page.get_by_label("Name").fill("Shop")
    page.get_by_label("Access").select_option("full")
    press(page, "Create key")
    press_copy(page)
    return deployment.api(page.evaluate("navigator.clipboard.readText()"))
