"""Follows every link of the demo's dashboard, and checks one page of each kind."""

import re
from urllib.parse import urldefrag, urlsplit

import pytest
from django.urls import resolve
from playwright.sync_api import expect

from tests.e2e.browser.steps import follow, press, sign_in
from tests.support.deployment import new_deployment
from tests.support.waiting import wait_until

pytestmark = pytest.mark.only_on("embedded")

NOT_PAGES = re.compile("preview|export|download|logout|/api/|/docs")
CONSOLE_PAGES = re.compile("index|deadletter|tenant_change|pause_changelist")
# Gives each table's first row a long name, and returns what is then out of sight. The console's tables have many
# columns and may scroll, but the name must leave room for the next one.
OUT_OF_SIGHT = """() => [...document.querySelectorAll(".table, .results")].flatMap(box => {
  const name = box.querySelector("tbody :is(th, td):not(.action-checkbox)");
  (name?.querySelector("a") ?? name)?.append("w".repeat(100));
  const edge = box.getBoundingClientRect().right + 1;
  const mayScroll = location.pathname.startsWith("/admin/");
  const parts = [...box.querySelectorAll(mayScroll ? ".button" : ".button, th, td")];
  const cut = parts.filter(part => part.getBoundingClientRect().right > edge);
  if (mayScroll && name?.getBoundingClientRect().right > edge - 60) cut.push(name);
  return cut.slice(0, 2).map(part => part.outerHTML.slice(0, 120));
})"""


@pytest.fixture(scope="module")
def demo(request, tmp_path_factory):
    deployment = new_deployment(request, tmp_path_factory.mktemp("demo"))
    process = deployment.spawn("demo", "--port", deployment.port)
    process.wait_for_log("Ctrl-C")
    yield deployment
    process.stop()  # Unlike a kill, this lets it erase its folder.


@pytest.fixture
def demo_page(demo, browser_page):
    browser_page.goto(demo.url)
    sign_in(browser_page, demo.logs)
    return browser_page


def test_the_demo_has_a_portal_and_a_shop_page_with_the_bell(browser_page, demo, check_page):
    """It comes first, because the shop's later notices push the first ones off the bell's list."""
    page = browser_page
    page.goto(re.search(r"Portal +(\S+)", demo.logs)[1])
    press(page, "Open")

    failing = page.get_by_role("row").filter(has_text="Bookkeeping").filter(has_text="Failing")
    wait_until(lambda: page.reload() and failing.count(), timeout=60)  # The demo's worker starts with a backlog.
    expect(page.get_by_role("row")).to_have_count(3)
    expect(page.get_by_role("link", name="Add endpoint")).to_have_css("background-color", "rgb(15, 118, 110)")

    page.goto(re.search(r"Shop +(http\S+)", demo.logs)[1])
    page.get_by_role("button", name="Send me a notification").click()
    page.get_by_role("button", name=re.compile(r"Notifications, \d+ unread")).click()  # The demo keeps adding items.
    for title in "Order 20417 is confirmed", "The linen apron is back", "Kim answered", "Your parcel is on its way":
        expect(page.get_by_role("listitem").filter(has_text=title)).to_have_count(1)
    check_page(page)

    page.keyboard.press("Escape")
    page.get_by_role("button", name="Have someone answer my review").click()
    page.get_by_role("button", name=re.compile(r"Notifications, \d+ unread")).click()
    expect(page.get_by_role("listitem").filter(has_text="answered your review")).to_have_count(2)


def crawl(page, base):
    """Yields the name of each kind of page while the browser shows it."""
    seen, waiting = set(), [page.url]
    while waiting:
        url = waiting.pop(0)
        name = resolve(urlsplit(url).path).view_name
        if name in seen or (name.startswith("admin:") and not CONSOLE_PAGES.search(name)):
            continue
        seen.add(name)
        assert page.goto(url).status == 200, url
        links = page.eval_on_selector_all("a[href]", "links => links.map(link => link.href)")
        waiting += [urldefrag(link).url for link in links if link.startswith(base) and not NOT_PAGES.search(link)]
        yield name


def test_every_page_is_accessible_in_the_light_on_a_desk_and_in_the_dark_on_a_phone(demo_page, demo, check_page):
    names, cut_off = [], {}
    for name in crawl(demo_page, demo.url):
        names.append(name)
        for scheme, width in ("light", 1280), ("dark", 375):
            demo_page.emulate_media(color_scheme=scheme)
            demo_page.set_viewport_size({"width": width, "height": 800})
            check_page(demo_page)
        if parts := demo_page.evaluate(OUT_OF_SIGHT):
            cut_off[name] = parts

    assert cut_off == {}
    assert {"overview", "jobs_detail", "campaigns_detail", "account_email", "admin:index"} <= set(names)
    assert {"subscriber", "subscriber_edit", "list", "list_delete", "topics_edit", "topics_delete"} <= set(names)
    assert {"workflows_detail", "workflows_edit", "workflows_test", "workflows_run", "workflows_trigger"} <= set(names)


def test_each_channels_job_and_preview_are_accessible_on_a_phone(demo_page, check_page):
    page, home = demo_page, demo_page.url
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 375, "height": 800})
    for channel, label in ("sms", "SMS"), ("push", "Push"), ("chat", "Chat"), ("feed", "Feed"):
        page.goto(f"{home}jobs/?type={channel}")
        follow(page, page.get_by_role("region", name="Jobs").get_by_role("link").first)
        expect(page.get_by_role("heading", level=1)).to_contain_text(f"{label} to")
        check_page(page)
    page.goto(f"{home}templates/order-shipped/edit/")
    expect(page.locator("[data-previews] h3")).to_have_count(5)
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        check_page(page)


def test_an_operator_finds_why_a_message_was_stopped_and_turns_its_topic_back_on(demo_page, check_page):
    page = demo_page
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 375, "height": 800})
    page.goto(f"{page.url}subscribers/")
    page.get_by_role("searchbox").fill("zoe lefevre")
    page.keyboard.press("Enter")
    page.wait_for_url("**/subscribers/?q=*")
    follow(page, page.get_by_role("link", name="Zoë Lefèvre"))
    rule, outlook = "unsubscribed from the topic reviews", page.get_by_role("region", name="What they would get now")
    newest, older = page.url, page.get_by_role("link", name="Older")

    def finds_the_stopped_message():
        page.goto(newest)
        while rule not in page.get_by_role("region", name="Their messages").inner_text():
            if not older.count():
                return False  # The demo's worker has not come to it yet.
            follow(page, older)  # The shop keeps sending to her.
        return True

    wait_until(finds_the_stopped_message, timeout=60)
    expect(outlook).to_contain_text(rule)

    page.get_by_label("Replies to reviews, by email").select_option("on")
    press(page, "Save preferences")
    expect(page.get_by_role("alert")).to_contain_text("not saved")
    check_page(page)
    page.get_by_label("They have asked for this").check()
    press(page, "Save preferences")

    expect(page.get_by_role("region", name="Changes of preference")).to_contain_text("The dashboard")
    expect(outlook).not_to_contain_text(rule)
