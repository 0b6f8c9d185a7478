import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import open_link

pytestmark = pytest.mark.only_on("embedded")


def test_the_sidebar_leads_to_a_reference_that_works_from_our_own_files_alone(operator_page, deployment, wait_until):
    page, asked = operator_page, []
    page.on("request", lambda request: asked.append(request.url))

    open_link(page, "API reference")
    page.get_by_text("Send one email").click()
    expect(page.get_by_text("Your order has shipped").first).to_be_visible()

    ping = page.locator("#operations-Service-ping")
    # The page draws only the calls that are in sight.
    wait_until(lambda: page.mouse.wheel(0, 600) or ping.count(), timeout=120)
    ping.get_by_text("Ping", exact=True).click()
    ping.get_by_role("button", name="Try it out").click()
    ping.get_by_role("button", name="Execute").click()
    expect(ping.locator(".live-responses-table")).to_contain_text("pong")

    assert [url for url in asked if not url.startswith((deployment.url, "data:"))] == []
    assert "default-src 'self'" in page.request.get(f"{deployment.url}/docs").headers["content-security-policy"]
