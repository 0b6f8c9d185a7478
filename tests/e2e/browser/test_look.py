import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import open_link, press
from tests.support.logos import SVG

pytestmark = pytest.mark.only_on("embedded")

SCRIPTED = SVG.replace(b"<path", b"<script>document.documentElement.id = 'ran'</script><path")


def test_a_yellow_look_is_readable_and_its_logo_runs_no_script(operator_page, check_page):
    page = operator_page
    open_link(page, "Settings")
    usual = page.locator("form .primary").first.evaluate("button => getComputedStyle(button).backgroundColor")
    page.get_by_label("Colour").fill("ff0")
    page.get_by_label("Logo").set_input_files({"name": "logo.svg", "mimeType": "image/svg+xml", "buffer": SCRIPTED})
    press(page, "Save look and sites")

    expect(page.locator(".look.dark .primary")).to_have_css("background-color", "rgb(255, 255, 0)")
    expect(page.locator("form .primary").first).to_have_css("background-color", usual)
    page.set_viewport_size({"width": 375, "height": 800})
    check_page(page)
    logo = page.locator(".look.dark img")
    expect(logo).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(logo).to_have_css("width", "96px")

    alone = page.context.new_page()
    alone.goto(logo.evaluate("image => image.src"))
    assert alone.evaluate("[document.documentElement.tagName, document.documentElement.id]") == ["svg", ""]
