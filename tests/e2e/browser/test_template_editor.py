import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.only_on("embedded")


def test_the_preview_follows_what_is_typed_and_the_template_is_saved(operator_page, check_page):
    page = operator_page
    page.get_by_role("link", name="Templates").click()
    page.get_by_role("link", name="New template").click()
    page.get_by_label("Name").fill("welcome")
    page.get_by_label("HTML").fill("<h1>Goodbye, {{ name }}</h1>")

    expect(page.frame_locator("iframe").get_by_role("heading")).to_have_text("Goodbye, Ada")
    page.get_by_role("button", name="Save").click()

    expect(page.get_by_role("heading", name="welcome")).to_be_visible()
    check_page(page)
