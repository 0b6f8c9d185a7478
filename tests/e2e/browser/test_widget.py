"""The bell on a page of another origin, which has a strict Content-Security-Policy and CSS that styles everything."""

import re
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.support.deployment import new_deployment
from tests.support.people import add_subscriber, add_topic, changes, choose
from tests.support.waiting import wait_until

pytestmark = pytest.mark.only_on("embedded")

POLICY = (
    "default-src 'none'; script-src {0}; connect-src {0}; style-src 'self'; img-src data:; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
PAGE = """<!doctype html><html lang="en"><title>Shop</title><meta name="viewport" content="width=device-width">
<link rel="icon" href="data:,"><link rel="stylesheet" href="/shop.css"><script {kind} src="{url}/widget.js"></script>
<header><notifykit-feed></notifykit-feed></header><main><h1>Shop</h1><a href="/basket">Basket</a></main>"""
CSS = """html { font-size: 62.5% } * { letter-spacing: 3px; text-transform: uppercase } button, li { display: none }
header { overflow: hidden; transform: scale(1); height: 44px; text-align: right }"""
SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
    document.dispatchEvent(new Event("visibilitychange", {bubbles: true}));
}"""


@pytest.fixture(scope="module")
def api(request, tmp_path_factory):
    api = new_deployment(request, tmp_path_factory.mktemp("widget")).up().create_tenant()
    add_topic(api, "comments", description="When someone replies to you")
    add_topic(api, "offers", default="off")
    add_topic(api, "security", required=True)
    return api


@pytest.fixture(scope="module")
def shop(api):
    """Yield the URL of the host site. /module loads the script as a module, and any other page as a classic script."""

    class Shop(BaseHTTPRequestHandler):
        def do_GET(self):
            page = PAGE.format(url=api.url, kind='type="module"' if self.path == "/module" else "")
            kind, text = ("css", CSS) if self.path == "/shop.css" else ("html", page)
            self.send_response(200)
            self.send_header("Content-Type", f"text/{kind}")
            self.send_header("Content-Security-Policy", POLICY.format(api.url))
            self.end_headers()
            self.wfile.write(text.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://localhost:{server.server_port}"
        server.shutdown()


class Person:
    def __init__(self, api):
        self.api, self.id = api, uuid4().hex
        add_subscriber(api, self.id, timeZone="Europe/Zurich")

    def token(self, **fields):
        return self.api.post(f"/subscribers/{self.id}/token", fields).data["token"]

    def send(self, *titles, **fields):
        items = [{"type": "feed", "subscriber": self.id, "title": title, **fields} for title in titles]
        reply = self.api.post("/notifications/batch", {"notifications": items})
        assert reply.status_code == 202, reply


class Bell:
    def __init__(self, page, url, token):
        self.page, self.requests, self.streams = page, [], set()
        page.on("request", self.note)
        page.on("requestfailed", self.streams.discard)
        page.on("requestfinished", self.streams.discard)
        page.goto(url)
        self.element = page.locator("notifykit-feed")
        self.button, self.count, self.panel, self.titles, self.notice = (
            page.locator(f"[part={part}]") for part in ("bell", "count", "panel", "title", "notice")
        )
        self.set_token(token)

    def note(self, request):
        if "/me/" in request.url:
            self.requests.append(request)
        if request.url.endswith("/stream"):
            self.streams.add(request)

    def set_token(self, token):
        self.element.evaluate("(bell, token) => { bell.token = token }", token)

    def open(self):
        self.button.click()
        expect(self.panel).to_be_focused()
        return self

    def control(self, name):
        return self.panel.get_by_role("button", name=name, exact=True)

    def wait_until(self, condition):
        wait_until(lambda: self.page.evaluate("true") and condition())  # Playwright hears events only during a call.


@pytest.fixture
def ada(api):
    return Person(api)


@pytest.fixture
def bell(browser_page, shop, ada):
    return Bell(browser_page, shop, ada.token())


def forget_failed_requests(page):
    page.errors[:] = [error for error in page.errors if not error.startswith("Failed to load resource")]


def test_an_item_shows_live_and_two_tabs_agree(bell, ada, shop, check_page):
    other = Bell(bell.page.context.new_page(), f"{shop}/module", ada.token())
    expect(bell.open().panel).to_contain_text("No notifications")
    check_page(bell.page)

    ada.send("Kim replied", "Sam replied", body="See you there.", url="/threads/7")
    expect(bell.titles).to_have_count(2)
    expect(other.button).to_have_accessible_name("Notifications, 2 unread")
    expect(other.page.get_by_role("status")).to_have_text("Notifications, 2 unread")
    expect(bell.titles.first).to_have_css("text-transform", "none")
    check_page(other.page)
    check_page(bell.page)
    bell.page.emulate_media(color_scheme="dark")
    check_page(bell.page)

    other.open().control("Mark as read").first.click()
    expect(bell.count).to_have_text("1")
    bell.control("Mark as unread").click()
    expect(other.count).to_have_text("2")
    bell.control("Archive").first.click()
    expect(other.titles).to_have_count(1)
    bell.control("Mark all as read").click()
    expect(other.count).to_be_hidden()


def test_a_burst_takes_few_requests_and_the_list_pages(bell, ada):
    bell.open()
    started = time.monotonic()
    for number in range(45):
        ada.send(f"Item {number}")
    expect(bell.count).to_have_text("45")
    expect(bell.titles.filter(has_text="Item 44")).to_be_visible()
    assert len(bell.requests) < 10 + (time.monotonic() - started) / 1.5  # One for each gap, not one for each item.

    bell.page.reload()
    bell.set_token(ada.token())
    expect(bell.open().titles).to_have_count(20)
    for shown in 40, 45:
        bell.control("Show older").click()
        expect(bell.titles).to_have_count(shown)
    expect(bell.control("Show older")).to_be_hidden()
    assert len(set(bell.titles.all_text_contents())) == 45


def test_a_late_reply_does_not_overwrite_a_newer_count(bell, ada):
    ada.send("First")
    expect(bell.open().titles).to_have_count(1)
    held = []
    bell.page.route("**/read", lambda route: held.append((route, route.fetch())))
    bell.control("Mark as read").click()
    bell.wait_until(lambda: held)
    ada.send("Second", "Third")
    expect(bell.count).to_have_text("2")

    bell.page.route("**/feed?*", lambda route: None)  # A new list would put a wrong count right.
    route, reply = held[0]
    route.fulfill(response=reply)
    expect(bell.control("Mark as unread")).to_be_visible()
    assert bell.count.text_content() == "2"


def test_text_stays_text_and_only_safe_urls_are_links(browser_page, shop, ada):
    markup = "<img src=x onerror=alert(1)> &amp;"
    unsafe = ["javascript:alert(1)", "data:text/html,x", "//other.example", "/\\other.example", "/\t/other.example"]
    items = [  # The API would refuse these, so they are put in its reply.
        {"id": number, "title": markup, "body": markup, "url": url, "read": False, "createdAt": "2026-01-01T00:00:00Z"}
        for number, url in enumerate([*unsafe, None, "https://shop.example/a?b=c", "/orders/7"])
    ]
    reply = {"data": {"data": items, "unread": 0, "pagination": {"nextCursor": None}}}
    browser_page.route("**/feed?*", lambda route: route.fulfill(json=reply))
    bell = Bell(browser_page, shop, ada.token()).open()

    expect(bell.titles).to_have_text([markup] * len(items))
    expect(bell.panel.locator("img")).to_have_count(0)
    links = bell.panel.locator("a").evaluate_all("links => links.map(link => link.href)")
    assert links == ["https://shop.example/a?b=c", f"{shop}/orders/7"]


def test_following_a_link_marks_it_read_and_an_app_can_route_it(bell, ada, shop):
    ada.send("Routed", url="/routed")
    ada.send("Followed", url="/followed")
    bell.page.evaluate("""addEventListener("notifykit-navigate", event => {
        if (event.detail.item.title === "Routed") { event.preventDefault(); window.routed = event.detail.url }
    })""")
    bell.open().titles.filter(has_text="Routed").click()
    expect(bell.count).to_have_text("1")
    assert (bell.page.url, bell.page.evaluate("routed")) == (f"{shop}/", f"{shop}/routed")

    bell.open().titles.filter(has_text="Followed").click()
    bell.page.wait_for_url("**/followed")
    headers = {"Authorization": f"Bearer {ada.token()}", "X-API-Key": None}
    wait_until(lambda: ada.api.get("/me/feed", headers=headers).data["unread"] == 0)


def test_it_works_by_keyboard_and_keeps_the_focus_through_updates(bell, ada):
    keyboard = bell.page.keyboard
    ada.send("First")
    expect(bell.count).to_have_text("1")
    keyboard.press("Tab")
    keyboard.press("Enter")
    expect(bell.button).to_have_attribute("aria-expanded", "true")
    expect(bell.titles).to_have_count(1)
    for _ in range(5):
        keyboard.press("Tab")
    expect(bell.control("Archive")).to_be_focused()

    ada.send("Second")
    expect(bell.titles).to_have_text(["Second", "First"])
    expect(bell.control("Archive").last).to_be_focused()
    bell.set_token(ada.token())
    expect(bell.control("Archive").nth(1)).to_be_focused()
    keyboard.press("Enter")
    expect(bell.titles).to_have_text(["Second"])
    expect(bell.control("Mark as read")).to_be_focused()
    keyboard.press("Escape")
    expect(bell.panel).to_be_hidden()
    expect(bell.button).to_be_focused()


def test_it_stays_on_a_phones_screen_in_the_pages_language(bell, ada, check_page):
    ada.send(*["Donaudampfschifffahrt" * 9] * 12)
    bell.page.set_viewport_size({"width": 320, "height": 568})
    bell.page.evaluate("document.documentElement.lang = 'de-CH'")
    expect(bell.button).to_have_accessible_name("Benachrichtigungen, 12 ungelesen")
    for top, left in (0, 0), (0, 260), (270, 140), (510, 260):
        place = {"position": "fixed", "top": f"{top}px", "left": f"{left}px"}
        bell.page.locator("body > header").evaluate("(header, place) => { Object.assign(header.style, place) }", place)
        expect(bell.open().titles).to_have_count(12)
        expect(bell.panel).to_be_in_viewport(ratio=1)
        bell.control("Schließen").click()
    bell.open().control("Einstellungen").click()
    expect(bell.panel).to_contain_text("E-Mail")
    assert bell.panel.locator(".scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    check_page(bell.page)


def test_preferences_send_only_what_changed_and_show_a_failed_save(bell, ada, api, receiver, check_page):
    def box(group, channel="Email"):
        return bell.panel.get_by_role("group", name=group).get_by_label(channel)

    api.patch(f"/subscribers/{ada.id}", {"chatUrl": receiver.url})
    bell.open().control("Preferences").click()
    expect(box("Offers")).not_to_be_checked()
    expect(box("Offers", "Text messages")).to_have_count(0)
    expect(bell.panel.get_by_role("group", name="Security")).to_have_text("SecurityAlways sent")
    choose(api, ada.id, marketing={"email": False})  # Elsewhere, while the form shows it as on.
    box("Comments").uncheck()
    expect(box("All marketing")).not_to_be_checked()
    assert changes(api, ada.id) == [("marketing", None, "off", "api"), ("topic", "comments", "off", "token")]
    box("All optional messages", "Chat").uncheck()
    expect(box("Comments", "Chat")).to_be_disabled()

    expect(bell.panel.get_by_role("group", name="Quiet hours")).to_contain_text("Europe/Zurich")
    box("Quiet hours", "Start").fill("22:00")
    box("Quiet hours", "End").fill("07:00")
    bell.element.evaluate("(bell, token) => { bell.getToken = async () => token }", token := ada.token())
    with bell.page.expect_response(lambda reply: reply.status == 401):
        bell.set_token(ada.token(expiresIn=1))  # What was typed outlasts two renewals, the second after an expiry.
    expect(bell.element).to_have_attribute("token", token)
    bell.control("Save").click()
    expect(bell.control("Remove")).to_be_visible()
    assert choose(api, ada.id)["quietHours"] == {"from": "22:00", "to": "07:00"}

    bell.page.route("**/preferences", lambda route: route.abort())
    box("Offers").click()
    expect(bell.notice).to_contain_text("Could not save.")
    expect(box("Offers")).not_to_be_checked()
    check_page(bell.page)

    unreachable = {"data": {"available": {"topics": [], "channels": [], "timeZone": "UTC"}}}
    bell.page.route("**/preferences", lambda route: route.fulfill(json=unreachable))
    bell.control("Back").click()
    bell.control("Preferences").click()
    expect(bell.panel.get_by_text("Nothing to choose yet")).to_be_visible()
    expect(bell.panel.get_by_role("group")).to_have_count(0)
    forget_failed_requests(bell.page)


def test_at_expiry_it_asks_the_page_once_and_goes_on_with_its_answer(bell, ada):
    bell.page.evaluate("window.asked = 0; addEventListener('notifykit-token-expired', () => asked++)")
    bell.open().set_token(ada.token(expiresIn=1))
    expect(bell.notice).to_contain_text("Your session has ended.")
    bell.requests.clear()
    bell.page.clock.install()
    bell.page.clock.run_for("05:00")
    assert (bell.page.evaluate("asked"), bell.requests) == (1, [])

    bell.element.evaluate("(bell, token) => { bell.getToken = async () => token }", ada.token())
    ada.send("Welcome back")
    expect(bell.titles).to_have_text(["Welcome back"])
    expect(bell.notice).to_be_hidden()
    forget_failed_requests(bell.page)


def test_a_failed_get_token_can_be_tried_again_but_useless_tokens_end_the_asking(browser_page, shop, ada):
    browser_page.clock.install()
    bell = Bell(browser_page, shop, None).open()
    bell.element.evaluate("bell => { bell.getToken = async () => window.session.token }")
    expect(bell.notice).to_contain_text("Could not load.")
    browser_page.evaluate("token => { window.session = {token} }", token := ada.token())
    bell.control("Try again").click()
    expect(bell.panel.get_by_text("No notifications")).to_be_visible()

    wrong = "(bell, own) => { window.asked = 0; bell.getToken = async () => own + ++asked; bell.token = own + 0 }"
    bell.element.evaluate(wrong, token.split(".")[0] + ".")
    bell.wait_until(lambda: browser_page.clock.run_for("00:10") or browser_page.evaluate("asked") >= 3)
    expect(bell.notice).to_contain_text("Your session has ended.")
    browser_page.clock.run_for("05:00")
    assert browser_page.evaluate("asked") == 3
    forget_failed_requests(browser_page)


def test_a_renewal_keeps_the_list_and_nothing_of_an_earlier_or_erased_person_stays(bell, ada, api):
    kim = Person(api)
    ada.send("For Ada")
    kim.send("For Kim", "Also for Kim", body="Ask sam@example.com")
    expect(bell.open().titles).to_have_text(["For Ada"])
    change = "(bell, token) => { bell.token = token; return bell.shadowRoot.innerHTML }"

    assert "For Ada" in bell.element.evaluate(change, ada.token())
    assert not re.search("For Ada|1 unread", bell.element.evaluate(change, kim.token()))
    expect(bell.titles).to_have_count(2)
    api.post("/erasures", {"email": "sam@example.com"})
    expect(bell.panel.locator("[part=body]")).to_have_text(["Ask [erased]"] * 2)
    assert not re.search("Kim|2 unread", bell.element.evaluate(change, None))
    expect(bell.panel).to_contain_text("You are not signed in.")
    bell.wait_until(lambda: not bell.streams)


def test_it_catches_up_after_being_offline_or_hidden_and_ends_its_stream_when_removed(bell, ada):
    bell.open().wait_until(lambda: bell.streams)
    bell.page.context.set_offline(True)
    expect(bell.notice).to_contain_text("You are offline.")
    ada.send("While offline")
    bell.page.context.set_offline(False)
    expect(bell.titles).to_have_text(["While offline"])
    expect(bell.notice).to_be_hidden()

    bell.page.evaluate(SET_HIDDEN, True)
    bell.wait_until(lambda: not bell.streams)
    ada.send("While hidden")
    bell.page.evaluate(SET_HIDDEN, False)
    expect(bell.count).to_have_text("2")

    bell.wait_until(lambda: bell.streams)
    bell.element.evaluate("bell => bell.remove()")
    bell.wait_until(lambda: not bell.streams)
    forget_failed_requests(bell.page)


def test_it_replaces_a_stream_that_has_gone_silent(browser_page, shop, ada):
    browser_page.clock.install()
    browser_page.route("**/stream", lambda route: None, times=1)
    bell = Bell(browser_page, shop, ada.token())
    bell.wait_until(lambda: bell.streams)
    silent = set(bell.streams)
    bell.wait_until(lambda: browser_page.clock.run_for("00:10") or bell.streams - silent)
    ada.send("Still here")
    expect(bell.count).to_have_text("1")


def test_many_visible_bells_leave_the_browser_free_connections(bell, ada):
    ada.send("For all")
    expect(bell.count).to_have_text("1")
    bell.element.evaluate("bell => { for (let n = 0; n < 7; n++) bell.after(bell.cloneNode()) }")
    expect(bell.count).to_have_text(["1"] * 8)
    bell.wait_until(lambda: len(bell.streams) >= 4)
    bell.button.last.click()
    bell.control("Mark as read").click()
    expect(bell.count.last).to_be_hidden()
    assert len(bell.streams) == 4
