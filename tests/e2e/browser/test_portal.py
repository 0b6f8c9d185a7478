"""A customer's whole path through the portal, as a page of its own and in a frame on the tenant's site."""

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import open_link, press, press_copy
from tests.support.receiver import Reply
from tests.webhooks.verifying import standard_verifies

EMBEDDING = """<!doctype html><link rel="icon" href="data:,">
<iframe src="{}" sandbox="allow-scripts allow-forms allow-same-origin" allow="clipboard-write" width="900" height="700">
"""


@pytest.fixture
def shop(deployment):
    api = deployment.up(NOTIFYKIT_RETRY_BASE_SECONDS=600).create_tenant("Ledgerly")
    api.put("/event-types/invoice.paid", {"description": "An invoice was paid in full.", "example": {"total": 12}})
    api.put("/event-types/invoice.voided", {"description": "An invoice was withdrawn."})
    api.patch("/settings", {"brandColor": "#0f766e"})
    return api


def new_link(api):
    return api.post("/consumers/shop-1/portal").data["url"]


def publish(api):
    return api.post("/events", {"type": "invoice.paid", "data": {"id": 7}, "consumer": "shop-1"}).data["jobs"][0]


def manage_webhooks(portal, api, receiver, check):
    """Do all that a customer can, and call `check` on each page."""

    def see(text):
        expect(portal.get_by_text(text).filter(visible=True).first).to_be_visible()
        check()

    see("Your webhooks")
    press(portal, "Open")
    see("No endpoints yet")
    open_link(portal, "Add endpoint")
    portal.get_by_label("URL").fill(f"{receiver.url}/hooks")
    portal.get_by_label("An invoice was paid in full.").check()
    portal.get_by_label("Headers").fill("X-Key: hunter2222")
    see("Rate limit: requests")
    press(portal, "Add endpoint")
    see("Its signing secret")
    secret = portal.locator(".copyable code").inner_text()
    press_copy(portal)
    open_link(portal, "Done")

    press(portal, "Send a test event")
    see("A test event is queued.")
    see("Completed")
    [test] = receiver.received
    assert (test.json()["data"], test.headers["X-Key"]) == ({"total": 12}, "hunter2222")
    assert standard_verifies(test, secret)
    assert "+05:30" in portal.locator("time").first.get_attribute("datetime")

    receiver.reply_with(Reply(500, body="Out of disk"))
    jobs = [publish(api)["jobId"] for _ in range(2)]
    see("Events are not getting through")
    receiver.wait_for(3)
    open_link(portal, "Deliveries")
    portal.get_by_text("Filter", exact=True).click()
    portal.get_by_label("Status").select_option("Pending")
    press(portal, "Search")
    see("Clear")
    expect(portal.locator("tbody tr")).to_have_count(2)
    open_link(portal, "invoice.paid")
    see("Out of disk")
    press(portal, "Send now")
    receiver.wait_for(4)
    see("Attempt 2")

    receiver.reply_with(200)
    open_link(portal, f"{receiver.url}/hooks")
    press(portal, "Replay")
    see("being queued again")
    for job_id in jobs:
        api.wait_for(job_id)

    open_link(portal, "Show or rotate")
    see(secret)
    press(portal, "Rotate secret")
    see("Rotated.")
    rotated = portal.locator(".copyable code").inner_text()
    open_link(portal, "← Endpoint")
    open_link(portal, "Edit")
    expect(portal.get_by_label("Headers")).to_have_value("X-Key: ********")
    portal.get_by_label("Description").fill("Our books")
    press(portal, "Save")
    see("Our books")
    api.wait_for(publish(api)["jobId"])
    assert (standard_verifies(receiver.received[-1], rotated), rotated != secret) == (True, True)

    press(portal, "Switch off")
    see("It is switched off.")
    portal.get_by_text("Delete this endpoint").click()
    press(portal, "Delete")
    see("Deleted the endpoint.")
    open_link(portal, "Event types")
    see("An invoice was withdrawn.")


def test_on_a_phone(shop, receiver, browser_page, check_page):
    page = browser_page
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(new_link(shop))

    manage_webhooks(page, shop, receiver, lambda: check_page(page))

    assert "NotifyKit" not in page.title() + page.locator("body").inner_text()
    expect(page.get_by_role("banner")).to_contain_text("Ledgerly")
    assert page.get_by_role("banner").bounding_box()["height"] < 110  # Two rows.
    open_link(page, "Endpoints")
    expect(page.get_by_role("link", name="Add endpoint")).to_have_css("background-color", "rgb(15, 118, 110)")


def test_in_a_frame_on_another_site_with_third_party_cookies_blocked(shop, receiver, make_receiver, browser_page):
    page, site = browser_page, make_receiver()
    origin = f"http://localhost:{site.port}"  # To a browser, that is not the site of 127.0.0.1.
    site.respond = lambda request: Reply(200, {"Content-Type": "text/html"}, EMBEDDING.format(new_link(shop)))
    controls = {"enableThirdPartyCookieRestriction": True, "disableThirdPartyCookieMetadata": True}
    devtools = page.context.new_cdp_session(page)
    devtools.send("Network.enable")
    devtools.send("Network.setCookieControls", controls | {"disableThirdPartyCookieHeuristics": True})

    with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        page.goto(origin)
    page.errors.clear()

    shop.patch("/settings", {"portalOrigins": [origin]})
    page.goto(origin)
    manage_webhooks(page.frame_locator("iframe"), shop, receiver, lambda: None)

    assert page.context.cookies() == []
