"""Retakes the README's screenshots from the demo: `.venv/bin/python -m tests.e2e.docs.screenshots`."""

import re
import shutil
import subprocess
import sys
import time
from itertools import takewhile

from playwright.sync_api import expect, sync_playwright

from tests.e2e.browser.steps import follow, open_link, open_section, sign_in
from tests.e2e.docs.manual import ROOT

CHART_SECONDS = 300  # The overview's shortest range. Any sooner, its chart is partly empty.
WINDOW = {"width": 1360, "height": 1000}
SMALL_WINDOW = {"width": 884, "height": 650}
SCROLL_TO = "heading => scrollBy(0, heading.getBoundingClientRect().top - 40)"


def save(page, name):
    page.mouse.move(0, 0)
    image = page.screenshot(animations="disabled")
    smaller = subprocess.run(["pngquant", "-"], input=image, stdout=subprocess.PIPE, check=True).stdout
    (ROOT / f"docs/images/{name}.png").write_bytes(smaller)


def printed_url(printed, label):
    return re.search(rf"{label} +(http\S+)", printed)[1]


def take_bell(browser, printed):
    with browser.new_page(viewport=SMALL_WINDOW) as page:
        page.goto(printed_url(printed, "Shop"))
        page.locator("[part~=bell]").click()
        expect(page.get_by_text("Kim answered your review")).to_be_visible()
        save(page, "bell")


def take_dashboard(browser, printed):
    page = browser.new_page(viewport=WINDOW)
    page.goto(printed_url(printed, "Dashboard"))
    sign_in(page, printed)
    open_link(page, "5m")
    save(page, "overview")

    open_section(page, "Workflows")
    open_link(page, "review-answered")
    save(page, "workflow")

    open_section(page, "Subscribers")
    follow(page, page.get_by_role("row").filter(has_text="customer-105").get_by_role("link").first)
    page.get_by_role("heading", name="Messages", exact=True).last.evaluate(SCROLL_TO)
    save(page, "subscriber")


def main():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not (chromium and shutil.which("pngquant")):
        sys.exit("Chromium and pngquant must be on the PATH.")
    command = [sys.executable, ROOT / "manage.py", "demo", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            printed = "".join(takewhile(lambda line: "The demo is running" not in line, demo.stdout))
            if not printed:
                sys.exit("The demo did not start.")
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=chromium)
                take_bell(browser, printed)  # Before shipping notices fill its list.
                time.sleep(CHART_SECONDS)
                take_dashboard(browser, printed)
        finally:
            demo.terminate()


if __name__ == "__main__":
    main()
