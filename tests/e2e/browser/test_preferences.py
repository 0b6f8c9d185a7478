import pytest
from playwright.sync_api import expect

from tests.support.logos import SVG, encoded
from tests.support.people import add_subscriber, add_topic, choose

pytestmark = pytest.mark.only_on("embedded")

PATCH = """async ([url, token]) => (await fetch(url, {
    method: "PATCH",
    headers: {Authorization: `Bearer ${token}`, "Content-Type": "application/json"},
    body: JSON.stringify({marketing: {email: false}}),
})).status"""


def test_a_subscriber_chooses_in_german_on_a_phone_by_keyboard(deployment, browser_page, check_page):
    api, page = deployment.up().create_tenant("Ledgerly"), browser_page
    api.patch("/settings", {"brandColor": "#0f766e", "logo": encoded(SVG)})
    add_subscriber(api, locale="de")
    add_topic(api, locales={"de": {"name": "Kommentare", "description": "Wenn Ihnen jemand antwortet"}})
    add_topic(api, "security", required=True)
    made = api.post("/subscribers/ada/token").data
    page.set_viewport_size({"width": 360, "height": 740})

    page.goto(made["preferencesUrl"])
    check_page(page)
    page.get_by_role("button", name="Kommentare").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Sie haben „Kommentare“ deaktiviert.")
    page.emulate_media(color_scheme="dark")
    check_page(page)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Sie haben „Kommentare“ aktiviert.")
    assert page.context.cookies() == []

    elsewhere = page.context.new_page()
    elsewhere.goto(f"http://localhost:{deployment.port}/api/v1/ping")  # Another origin.
    assert elsewhere.evaluate(PATCH, [f"{deployment.url}/api/v1/me/preferences", made["token"]]) == 200
    assert choose(api)["marketing"] == {"email": False}
