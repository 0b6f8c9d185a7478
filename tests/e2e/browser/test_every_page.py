"""Follows every link of the demo's dashboard, and checks one page of each kind."""

import re
from urllib.parse import urldefrag, urlsplit

import pytest
from django.urls import resolve
from playwright.sync_api import expect

from tests.e2e.browser.steps import follow, press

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


def test_every_page_is_accessible_in_the_light_on_a_desk_and_in_the_dark_on_a_phone(demo_page, deployment, check_page):
    names, cut_off, home = [], {}, demo_page.url
    for name in crawl(demo_page, deployment.url):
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
    open_a_job_of_each_channel(demo_page, home, check_page)
    turn_a_topic_back_on(demo_page, home, check_page)


def open_a_job_of_each_channel(page, home, check_page):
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


def turn_a_topic_back_on(page, home, check_page):
    page.goto(f"{home}subscribers/")
    page.get_by_role("searchbox").fill("zoe lefevre")
    page.keyboard.press("Enter")
    page.wait_for_url("**/subscribers/?q=*")
    follow(page, page.get_by_role("link", name="Zoë Lefèvre"))
    rule, outlook = "unsubscribed from the topic reviews", page.get_by_role("region", name="What they would get now")
    while rule not in page.get_by_role("region", name="Their messages").inner_text():  # The shop keeps sending to her.
        follow(page, page.get_by_role("link", name="Older"))
    expect(outlook).to_contain_text(rule)

    page.get_by_label("Replies to reviews, by email").select_option("on")
    press(page, "Save preferences")
    expect(page.get_by_role("alert")).to_contain_text("not saved")
    check_page(page)
    page.get_by_label("They have asked for this").check()
    press(page, "Save preferences")

    expect(page.get_by_role("region", name="Changes of preference")).to_contain_text("The dashboard")
    expect(outlook).not_to_contain_text(rule)
