import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import follow, open_link, open_section, press

pytestmark = pytest.mark.only_on("embedded")


def test_a_starter_is_edited_by_keyboard_on_a_phone_and_then_tried(operator_page, check_page):
    page, outlines = operator_page, operator_page.locator(".step .outline")
    open_section(page, "Workflows")
    press(page, "Add the comment digest")
    open_link(page, "Edit")
    page.set_viewport_size({"width": 375, "height": 800})
    page.emulate_media(color_scheme="dark")

    page.get_by_text("Insert before step 2").press("Enter")
    page.get_by_role("button", name="Delay").first.press("Enter")
    expect(page.locator("#step-3 > summary")).to_be_focused()
    delay = page.locator("#step-3")
    expect(delay.get_by_label("Time of day", exact=True)).to_be_hidden()
    delay.get_by_label("How long", exact=True).fill("400")
    delay.get_by_label("How long: unit").select_option("days")
    expect(outlines.nth(1)).to_contain_text("Waits for 400 days")

    page.get_by_role("button", name="Move step 2 down").press("Enter")
    expect(page.get_by_role("button", name="Move step 3 down")).to_be_focused()
    expect(page.get_by_role("status")).to_have_text("delay is now step 3 of 4.")
    outlines.first.click()
    page.locator("#step-0").get_by_label("Step name").fill("ring")
    page.keyboard.press("Tab")
    expect(outlines.last).to_contain_text("Only if “ring” was not read")

    press(page, "Save")
    expect(delay.get_by_label("How long", exact=True)).to_have_accessible_description(
        "Give a whole number, for a time from 1 second to 365 days."
    )
    check_page(page)
    delay.get_by_label("How long", exact=True).fill("2")
    press(page, "Save")
    expect(page.locator(".flow > li")).to_contain_text(["ring", "gather", "Waits for 2 days", "“ring” was not read"])

    open_link(page, "Test run")
    page.get_by_label("data.text", exact=True).fill("Agreed.")
    press(page, "Start the test run")
    for name in "Close the digest now", "End the delay now":
        press(page, name)
    follow(page, page.locator(".flow > li").last.get_by_role("link", name="See it in the test inbox"))
    expect(page.get_by_role("main")).to_contain_text("1 new comment")
