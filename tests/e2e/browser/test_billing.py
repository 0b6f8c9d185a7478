import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import create_key, follow, open_link, open_section, press, sign_in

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
    page = browser_page
    page.goto(deployment.up(**gateway.env).url)
    sign_in(page, deployment.server.log)
    hand_to_billing(page, deployment)
    api = create_key(page, deployment)
    batch = [{"url": receiver.url, "payload": {}}] * 6
    assert [api.post("/notifications/webhook", job).status_code for job in batch] == [202] * 5 + [429]

    open_section(page, "Billing")
    check_page(page)
    follow(page, page.get_by_role("region", name="Indie").get_by_role("button"))
    press(page, "Pay")

    expect(page.get_by_role("heading", name="You are on the Indie plan")).to_be_visible()
    assert api.get("/usage").data["limit"] == 4000
    assert [api.post("/notifications/webhook", job).status_code for job in batch] == [202] * 6
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 390, "height": 800})
    check_page(page)

    press(page, "Cancel subscription")
    expect(page.locator("main")).to_contain_text("Then you move to the Free plan")
    open_link(page, "Past payments")
    expect(page.locator("tbody tr")).to_have_count(1)
    check_page(page)
