import pytest
from playwright.sync_api import expect

from tests.e2e.browser.conftest import sign_in
from tests.e2e.browser.test_journeys import create_key, open_section, press

pytestmark = pytest.mark.only_on("embedded")


def hand_to_billing(page, deployment):
    """The first tenant's plan is the operator's gift, until the console takes it back."""
    overview = page.url
    page.goto(f"{deployment.url}/admin/tenants/tenant/{overview.split('/')[-2]}/change/")
    page.locator("[name=plan]").select_option("free")
    press(page, "Save")
    page.goto(overview)


def test_an_owner_gets_from_the_free_plan_through_checkout_to_higher_limits(
    gateway, deployment, browser_page, receiver, check_page
):
    page = sign_in(browser_page, deployment.url, deployment.up(**gateway.env).server.log)
    hand_to_billing(page, deployment)
    api = create_key(page, deployment)
    batch = [{"url": receiver.url, "payload": {}}] * 6
    assert [api.post("/notifications/webhook", job).status_code for job in batch] == [202] * 5 + [429]

    open_section(page, "Billing")
    check_page(page)
    page.get_by_role("region", name="Indie").get_by_role("button").click()
    press(page, "Pay")

    expect(page.get_by_role("heading", name="You are on the Indie plan")).to_be_visible()
    assert api.get("/usage").data["limit"] == 4000
    assert [api.post("/notifications/webhook", job).status_code for job in batch] == [202] * 6
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 390, "height": 800})
    check_page(page)

    press(page, "Cancel subscription")
    expect(page.locator("main")).to_contain_text("Then you move to the Free plan")
    page.get_by_role("link", name="Past payments").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    check_page(page)
