"""The preference page, as a browser without JavaScript or cookies uses it."""

import re

import pytest
from django.db import OperationalError, connection
from django.test import Client

from recipients.models import PreferenceChange, Suppression
from tenants.deletion import delete_tenant
from tenants.models import Tenant
from tests.recipients.people.conftest import SITE
from tests.support.pages import form_on
from tests.support.people import add_subscriber, add_topic, changes, choose

ADDRESS = "ada@example.com"
COMMENTS, DIGEST, MARKETING = "topic/email/comments", "topic/email/digest", "marketing/email/"
FORM = "application/x-www-form-urlencoded"


@pytest.fixture
def link(api, deliver, mailer):
    """The link of an email about comments, sent straight to an address."""
    add_topic(api, locales={"pt-BR": {"name": "Comentários"}, "it": {"name": "Commenti"}})
    add_topic(api, "digest", default="off")
    add_topic(api, "security", required=True)
    deliver(to=ADDRESS, topic="comments")
    return mailer.received[0].headers["List-Unsubscribe"].strip("<>").removeprefix(SITE)


def get(path, language=""):
    return Client().get(path, headers={"Accept-Language": language})


def buttons(page):
    return re.findall(r'<button[^>]* name="(\w+)" value="([^"]*)"', page.text)


def press(page, name, value, **fields):
    assert (name, value) in buttons(page)
    return Client(enforce_csrf_checks=True).post(page.request["PATH_INFO"], form_on(page) | {name: value} | fields)


def one_click(link):
    return Client(enforce_csrf_checks=True).post(link, "List-Unsubscribe=One-Click", FORM)


def left():
    return sorted(Suppression.objects.filter(reason="unsubscribe").values_list("topic", flat=True))


def own_page(api):
    return api.post("/subscribers/ada/token").data["preferencesUrl"].removeprefix(SITE)


def test_it_offers_the_links_topic_first_and_gives_nothing_away(api, link):
    add_subscriber(api, name="Lovelace")

    page = get(link)

    assert buttons(page) == [("off", COMMENTS), ("on", DIGEST), ("off", MARKETING)]
    assert [text for text in ("Acme", "Always sent", "a•••@e•••.com") if text not in page.text] == []
    assert [text for text in ("NotifyKit", "example.com", "Lovelace", "<script", link) if text in page.text] == []
    assert (page["Referrer-Policy"], page.cookies, left()) == ("no-referrer", {}, [])
    assert "no-store" in page["Cache-Control"]


@pytest.mark.both_setups
def test_leaving_can_be_undone_and_one_click_then_works_again(api, link, deliver):
    add_subscriber(api)
    done = press(get(link), "off", COMMENTS)
    assert ("You are unsubscribed" in done.text, "Undo" in done.text, left()) == (True, True, ["comments"])

    press(done, "on", COMMENTS)
    assert deliver(topic="comments")["status"] == "completed"

    assert [one_click(link).status_code, Client().post(link, "", FORM).status_code] == [200, 200]
    assert deliver(topic="comments")["errorCode"] == "suppressed"
    assert [change[2:] for change in changes(api)] == [("off", "page"), ("on", "page"), ("off", "one_click")]
    first_job = api.get("/notifications/jobs").data["data"][-1]["id"]
    assert [event["type"] for event in api.job(first_job)["events"]] == ["unsubscribed"] * 2


@pytest.mark.both_setups
def test_a_form_acts_once_and_an_old_undo_lifts_no_later_no(link):
    first, other_tab = get(link), get(link)
    done = press(first, "off", COMMENTS)
    assert [press(done, "on", COMMENTS).status_code for _ in range(2)] == [200, 200]

    assert "Nothing was changed" in press(first, "off", COMMENTS).text
    assert left() == []

    done_again = press(other_tab, "off", COMMENTS)
    assert (press(done, "on", COMMENTS).status_code, left()) == (409, ["comments"])

    one_click(link)  # It changes nothing, and is still their last word.
    assert (press(done_again, "on", COMMENTS).status_code, left()) == (409, ["comments"])


def test_a_form_leaves_alone_what_changed_since_it_was_opened(api, link):
    add_subscriber(api)
    page = get(link)
    choose(api, marketing={"email": False})

    assert "All marketing is off" in press(page, "on", DIGEST).text
    assert choose(api)["marketing"] == {"email": False}
    assert choose(api)["topics"] == {"digest": {"email": True}}


def test_yeses_run_out_and_noes_never_do(link, monkeypatch):
    monkeypatch.setattr("recipients.page.actions.MAX_YESES_A_DAY", 2)

    statuses = [press(one_click(link), "on", COMMENTS).status_code for _ in range(4)]

    assert (statuses, left(), PreferenceChange.objects.count()) == ([200, 200, 429, 429], ["comments"], 5)
    assert "You have turned off" in press(get(link), "off", MARKETING).text


def test_it_claims_only_what_is_so(api, link):
    assert ("on", DIGEST) not in buttons(get(link))  # Nobody has the address, so a yes could not be kept.

    add_subscriber(api)
    add_subscriber(api, "twin", email=ADDRESS)
    choose(api, topics={"comments": {"email": False}})
    assert buttons(get(link))[0] == ("off", COMMENTS)  # The twin's mail still arrives there.

    for subscriber in "ada", "twin":
        choose(api, subscriber, channels={"email": False})
    assert "only essential ones" in get(link).text
    assert "only essential ones" not in press(get(link), "on", "channel/email/").text

    api.post("/suppressions", {"email": ADDRESS})
    assert ("Nothing is sent to you" in get(link).text, "Always sent" in get(link).text) == (True, False)


def test_a_no_is_kept_for_a_topic_that_is_now_required_or_deleted(api, link):
    add_topic(api, required=True)
    page = one_click(link)
    assert ("cannot be turned off" in page.text, "You are unsubscribed" in page.text) == (True, False)

    add_topic(api)
    api.delete("/topics/comments")
    assert ("no longer offered" in get(link).text, left()) == (True, ["comments"])


def test_a_test_keys_link_shows_and_changes_nothing(api, test_api, link, deliver):
    deliver(test_api, to=ADDRESS, topic="comments")
    one_click(link)
    [message] = test_api.get("/inbox").data["data"]
    path = message["payload"]["headers"]["List-Unsubscribe"].strip("<>").removeprefix(SITE)

    assert "You are unsubscribed" not in press(get(path), "off", MARKETING).text
    Client().post(path, form_on(get(path)) | {"on": COMMENTS})
    assert left() == ["comments"]


def test_an_erased_address_stays_out_of_the_database(api, link):
    api.post("/erasures", {"email": ADDRESS})

    press(press(one_click(link), "on", COMMENTS), "off", MARKETING)

    assert (left(), PreferenceChange.objects.count()) == ([""], 3)
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {table}")
            assert ADDRESS not in str(cursor.fetchall()), table


def test_a_suspended_tenant_still_takes_a_no_and_a_deleted_one_needs_none(link, tenant):
    Tenant.objects.update(suspended=True)
    assert (one_click(link).status_code, left()) == (200, ["comments"])

    delete_tenant(tenant)
    assert (get(link).status_code, one_click(link).status_code) == (410, 200)
    assert "sends no more" in get(link).text


def test_an_outage_asks_for_another_try_without_our_name(link):
    def refuse(*arguments):
        raise OperationalError("database is locked")

    with connection.execute_wrapper(refuse):
        page = one_click(link)

    assert page.status_code >= 500
    assert ("try again" in page.text, "NotifyKit" in page.text) == (True, False)


def test_a_button_that_the_page_never_had_does_nothing(link):
    opened = form_on(get(link))
    odd = ["topic/email/none", "topic/sms/comments", "channel/email/", "a/\0", ""]
    forms = [opened | {"off": key} for key in odd] + [{"on": COMMENTS}, opened | {"quiet": "save"}]

    assert {Client().post(link, form).status_code for form in forms} == {409}
    assert not PreferenceChange.objects.exists()


def test_it_follows_the_subscribers_language_and_then_the_browsers(api, link):
    def heading(language):
        return re.search(r'lang="(\w+)".*<h1>(.*?)</h1>', get(link, language).text, re.DOTALL).groups()

    assert heading("ja, de;q=0.5, pt-BR;q=0.8") == ("pt", "Deixar de receber “Comentários”?")
    assert heading("fr;q=0, *, ;;") == ("en", "Unsubscribe from “Comments”?")
    add_subscriber(api, locale="it")
    assert heading("de") == ("de", "„Commenti“ abbestellen?")
    add_subscriber(api, locale="pl-PL")
    assert heading("de") == ("pl", "Zrezygnować z tematu „Comments”?")
    assert "Ce lien ne fonctionne pas" in get("/u/cut", "fr-CA").text
    assert "Password" in get("/accounts/login/", "de").text


def test_a_subscribers_own_page_has_the_channels_that_reach_them_and_then_quiet_hours(api, link, twilio):
    add_subscriber(api, phone="+447400123456")
    path = own_page(api)
    assert "Quiet hours" not in get(path).text
    assert Client().post(path).status_code == 409

    api.post("/providers", twilio.provider)
    assert "turned off “Comments (Text messages)”" in press(get(path), "off", "topic/sms/comments").text
    old = press(get(path), "off", "channel/email/")
    assert press(old, "quiet", "save", **{"from": "22:00"}).status_code == 400
    assert 'value="22:00"' in press(old, "quiet", "save", **{"from": "22:00", "to": "07:00"}).text
    assert press(old, "quiet", "save", **{"from": "23:00", "to": "07:00"}).status_code == 409

    assert choose(api) == {
        "channels": {"email": False},
        "marketing": {},
        "topics": {"comments": {"sms": False}},
        "quietHours": {"from": "22:00", "to": "07:00"},
    }
    assert {change[3] for change in changes(api)} == {"page"}


def test_a_channel_that_is_in_use_and_cannot_reach_them_is_explained_and_still_takes_a_no(api, link, twilio, worker):
    add_subscriber(api, phone="+447400123456")
    api.post("/providers", twilio.provider)
    api.post("/notifications/sms", {"subscriber": "ada", "text": "Hi"})
    worker.drain()
    opened = get(own_page(api))
    api.patch("/subscribers/ada", {"phone": None})

    page = press(opened, "off", "channel/sms/")

    assert re.findall("<h2>(.*)</h2>", page.text) == ["Email"]
    assert "no address, number or device for you there: Text messages." in page.text
    assert choose(api)["channels"] == {"sms": False}


@pytest.mark.both_setups
@pytest.mark.parametrize("route", ["preferences", "suppressions"])
def test_a_no_by_the_api_that_changes_nothing_still_overrules_an_open_undo(api, link, route):
    add_subscriber(api)
    pages = [one_click(link), get(own_page(api))]

    if route == "preferences":
        choose(api, topics={"comments": {"email": False}})
    else:
        api.post("/suppressions", {"email": ADDRESS, "topic": "comments"})

    assert ([press(page, "on", COMMENTS).status_code for page in pages], left()) == ([409, 409], ["comments"])
    assert press(pages[0], "on", DIGEST).status_code == 200
    assert (press(get(link), "on", COMMENTS).status_code, left()) == (200, [])


@pytest.mark.both_setups
def test_lifting_an_unsubscribe_keeps_what_others_at_the_address_had_chosen(api, link):
    add_subscriber(api)
    add_subscriber(api, "twin", email=ADDRESS)
    choose(api, topics={"digest": {"email": True}})
    choose(api, "twin", topics={"comments": {"email": False}}, marketing={"email": False})

    for switch in COMMENTS, DIGEST, MARKETING:
        done = press(get(link), "off", switch)
        if switch != MARKETING:
            press(done, "on", switch)
    api.delete(f"/suppressions/{ADDRESS}")

    ada, twin = choose(api), choose(api, "twin")
    assert (ada["topics"], ada["marketing"]) == ({"comments": {"email": True}, "digest": {"email": True}}, {})
    assert (twin["topics"], twin["marketing"]) == ({"comments": {"email": False}}, {"email": False})
