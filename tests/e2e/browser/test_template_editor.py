import re

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import open_link, press, sign_in
from tests.support.waiting import wait_until

pytestmark = pytest.mark.only_on("embedded")


def test_the_preview_follows_what_is_typed_and_the_template_is_saved(operator_page, check_page):
    page = operator_page
    open_link(page, "Templates")
    open_link(page, "New template")
    page.get_by_label("Name").fill("welcome")
    page.get_by_label("HTML", exact=True).fill("<h1>Goodbye, {{ name }}</h1>")

    expect(page.frame_locator("iframe").get_by_role("heading")).to_have_text("Goodbye, Ada")
    expect(page.get_by_label("SMS text", exact=True)).to_be_hidden()
    page.get_by_role("checkbox", name="SMS").check()
    page.get_by_label("SMS text", exact=True).fill("{{ name")
    expect(page.locator("[name='sms.text'] + .errorlist")).to_be_visible()
    page.get_by_label("SMS text", exact=True).fill("🚚 for {{ name }}")
    expect(page.locator("#editor .errorlist")).to_have_count(0)
    page.reload()  # The draft comes back with its box ticked.
    expect(page.locator("[data-previews=sms]")).to_contain_text(re.compile(r"🚚 for Ada\s+1 segment, UCS-2"))
    press(page, "Save")

    expect(page.get_by_role("heading", name="welcome")).to_be_visible()
    expect(page.get_by_label("SMS text", exact=True)).to_be_visible()
    expect(page.locator("#restored")).to_be_hidden()
    check_page(page)


def test_unsaved_text_is_warned_of_and_outlasts_the_session(operator_page, deployment):
    page, dialogs = operator_page, []
    page.on("dialog", lambda dialog: dialogs.append(dialog.type))
    page.goto(f"{page.url}templates/new/")
    page.get_by_label("Name").click()  # Chromium warns only on a page that has been used.
    page.get_by_label("Name").fill("welcome")
    page.get_by_label("HTML", exact=True).fill("<h1>An hour's work</h1>")

    page.reload()
    assert dialogs == ["beforeunload"]
    expect(page.frame_locator("iframe").get_by_role("heading")).to_have_text("An hour's work")

    page.context.clear_cookies(name="notifykit_session")
    page.get_by_label("HTML", exact=True).fill("<h1>Two hours' work</h1>")
    open_link(page, "Sign in again")
    sign_in(page, deployment.server.log)

    expect(page.get_by_label("HTML", exact=True)).to_have_value("<h1>Two hours' work</h1>")
    press(page, "Save")
    expect(page.get_by_role("heading", name="welcome")).to_be_visible()
    open_link(page, "← Templates")
    open_link(page, "New template")
    expect(page.get_by_label("Name")).to_have_value("")
    assert dialogs == ["beforeunload"]


def test_each_language_is_previewed_at_both_widths(operator_page, check_page):
    page = operator_page
    page.goto(f"{page.url}templates/new/")
    mail = page.frame_locator("iframe")
    page.get_by_text("Add a language").click()
    page.get_by_label("Locale").fill("de")
    page.get_by_label("Translated HTML").fill("<h1>Hallo, {{ name }}</h1>")

    expect(mail.get_by_role("heading")).to_have_text("Hallo, Ada")
    expect(mail.locator(".message")).to_have_css("padding-left", "32px")
    page.get_by_text("Phone").click()
    expect(mail.locator(".message")).to_have_css("padding-left", "20px")
    page.get_by_label("Language").select_option("")
    expect(mail.get_by_role("heading")).to_have_text("Hello, Ada")
    check_page(page)

    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(page.url.replace("templates/new/", "layouts/default/edit/"))
    expect(mail.get_by_role("heading")).to_have_text("A heading")


def test_added_languages_outlast_the_session(operator_page, deployment):
    page = operator_page
    page.goto(f"{page.url}templates/new/")
    for locale in "de", "fr":  # Without a name it is not saved, and comes back with room for another language.
        page.get_by_text("Add a language").click()
        page.get_by_label("Locale").last.fill(locale)
        page.get_by_label("Translated HTML").last.fill(f"<h1>In {locale}</h1>")
        press(page, "Save")
        expect(page.get_by_text(f"Language: {locale}")).to_be_visible()

    page.get_by_label("HTML", exact=True).fill("<h1>Settled</h1>")  # The preview needs the session too.
    expect(page.frame_locator("iframe").get_by_role("heading")).to_have_text("Settled")
    page.context.clear_cookies(name="notifykit_session")
    page.get_by_label("Name").fill("languages")
    open_link(page, "Sign in again")
    sign_in(page, deployment.server.log)

    expect(page.get_by_label("Translated HTML").nth(1)).to_have_value("<h1>In fr</h1>")
    expect(page.locator(".language summary")).to_have_text(["Language: de", "Language: fr", "Add a language"])
    press(page, "Save")
    expect(page.get_by_role("heading", name="languages")).to_be_visible()
    expect(page.locator(".language summary")).to_have_text(["Language: de", "Language: fr", "Add a language"])


def test_a_slow_preview_does_not_blank_the_one_after_it(operator_page):
    page, held = operator_page, []
    page.goto(f"{page.url}templates/new/")
    page.evaluate("addEventListener('htmx:confirm', event => { document.body.dataset.due = event.target.html.value })")
    page.route("**/preview/", lambda route: held.append(route))
    for text in "Earlier", "Later":
        page.get_by_label("HTML", exact=True).fill(f"<h1>{text}</h1>")
        expect(page.locator("body")).to_have_attribute("data-due", f"<h1>{text}</h1>")  # The pause in typing is over.
    wait_until(lambda: page.evaluate("true") and held)  # Playwright hears events only during a call.

    # The server finishes the newest of the requests first, and all of them before the frame asks for its page.
    replies = [(route, route.fetch()) for route in reversed(held)]
    page.route("**/preview/", lambda route: route.continue_())
    for route, reply in replies:
        route.fulfill(response=reply)

    expect(page.frame_locator("iframe").get_by_role("heading")).to_have_text("Later")
