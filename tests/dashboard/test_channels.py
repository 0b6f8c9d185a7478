"""The pages, with a job of each channel that is neither email nor a webhook."""

import json
import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django.utils.html import strip_tags

from jobs.models import Content
from recipients.models import Subscriber
from tests.support.pages import form_on
from tests.support.people import add_subscriber

PHONE, TEXT = "+447400123456", "Kim <b>replied</b>"
ROOM = "https://hooks.slack.com/services/T000/B000/hush7f3a"
TOKEN = "a-token-of-adas-app-0123456789"
SENDS = {
    "sms": {"to": PHONE, "text": TEXT},
    "push": {"token": TOKEN, "title": TEXT},
    "chat": {"url": ROOM, "text": TEXT},
    "feed": {"subscriber": "ada", "title": TEXT},
}
LABELS = {"sms": "SMS", "push": "Push", "chat": "Chat", "feed": "Feed"}


@pytest.fixture
def send(api):
    add_subscriber(api, phone=PHONE)

    def send(client, channel, **fields):
        reply = client.post(f"/notifications/{channel}", SENDS[channel] | fields)
        assert reply.status_code == 202, reply
        return reply.data["jobId"]

    return send


def main_of(page):
    return page.text.partition("<main")[2]


@pytest.mark.parametrize("channel", SENDS)
def test_a_job_is_shown_in_its_channels_form_and_words(pages, test_api, send, worker, channel):
    job_id = send(test_api, channel)
    worker.drain()

    for page in pages.get(f"jobs/{job_id}/"), pages.get(f"inbox/{job_id}/"), pages.get("inbox/"):
        assert "Kim &lt;b&gt;replied" in page.text
        assert (LABELS[channel] in main_of(page), f"icons.svg#{channel}" in page.text) == (True, True)
        assert re.findall("mail|Sms|hush7f3a", main_of(page)) == []
    assert f"{channel}/message.css" in pages.get(f"jobs/{job_id}/").text
    assert [row.job.channel for row in pages.get("jobs/", test=1, type=channel).context["rows"]] == [channel]


def test_a_push_to_a_subscriber_is_named_for_them(pages, api, test_api, send):
    for token in TOKEN, f"{TOKEN}-2":
        api.post("/subscribers/ada/devices", {"token": token})
    job_id = send(test_api, "push", token=None, subscriber="ada")

    assert "<h1>Push to ada</h1>" in pages.get(f"jobs/{job_id}/").text
    assert ">ada</a>" in pages.get("jobs/", test=1).text


def test_the_overview_and_a_campaign_count_each_channel_in_use(pages, api, send, twilio, worker, tenant):
    api.post("/providers", twilio.provider)
    for channel in "sms", "feed", "feed":
        send(api, channel, campaign="spring")
    worker.drain()

    summary = pages.get().context["summary"]

    assert [(row.channel, row.completed) for row in summary.channels] == [("sms", 1), ("feed", 2)]
    assert summary.bounce_percent is None  # It is a share of emails.
    assert "SMS is at its limit" not in pages.get().text
    api.patch("/settings", {"smsDailyCap": 1})
    assert "SMS is at its limit" in pages.get().text
    campaign = main_of(pages.get(f"campaigns/{tenant.campaign_set.get().id}/"))
    assert ("3 of 3 sent" in campaign, re.findall("mail|SMTP|Opened", campaign)) == (True, [])


def test_a_pause_says_what_it_holds(pages, api, send):
    room = api.job(send(api, "chat", sendAt="2027-06-01T00:00:00Z"))["payload"]["room"]
    assert f'<option value="{room}">' in pages.get("pauses/").text

    pages.post("pauses/", channel="sms")
    page = " ".join(pages.post("pauses/", destination=room).text.split())

    assert ("Every SMS message" in page, f"Every job to <code>{room}" in page) == (True, True)


def test_each_channels_providers_are_added_and_ordered_apart(pages, api, twilio, fcm, resend):
    api.post("/providers", twilio.provider)
    pages.post("providers/add/FCM/", serviceAccount=json.dumps(fcm.provider["serviceAccount"], indent=2))
    pages.post("providers/add/WEBPUSH/", subject="ops@shop.example")
    key = api.get("/providers?channel=push").data["data"][1]["credentials"]["publicKey"]
    pages.post("providers/WEBPUSH/", **form_on(pages.get("providers/WEBPUSH/")) | {"subject": "it@shop.example"})

    page = pages.post("providers/WEBPUSH/move/", way="up", order="FCM WEBPUSH")

    order = {channel.name: [card["provider"].type for card in cards] for channel, cards, _ in page.context["sections"]}
    assert order == {"email": [], "sms": ["TWILIO"], "push": ["WEBPUSH", "FCM"]}
    others = page.text.partition('id="sms"')[2]
    assert (key in others, "it@shop.example" in others) == (True, True)
    assert others.count("Its private key is deleted") == 1
    assert re.findall("(?i)domain|sender|marketing|BEGIN PRIVATE", others) == []


@pytest.mark.parametrize(
    ("channel", "address"), [("sms", "+44 7400 123456"), ("push", TOKEN), ("chat", ROOM), ("feed", "ada")]
)
def test_each_channel_has_a_suppression_list_of_its_own(pages, api, channel, address):
    page = pages.post(f"suppressions/?channel={channel}", address=address)

    [entry] = page.context["page"]
    assert (entry.channel, "hush7f3a" in page.text, list(pages.get("suppressions/").context["page"])) == (
        channel,
        False,
        [],
    )
    assert ("Replied STOP" in page.text) == (channel == "sms")
    pages.post("suppressions/remove/", **form_on(page, pages.url("suppressions/remove/")))
    assert api.get(f"/suppressions?channel={channel}").data["data"] == []


def test_only_mail_is_said_to_bounce_and_only_sms_to_reply_stop(pages, api, send, twilio, worker):
    api.post("/providers", twilio.provider)
    api.post("/suppressions", {"channel": "sms", "address": PHONE, "reason": "hard_bounce"})
    job_id = send(api, "sms")
    worker.drain()

    for page in (
        pages.get("suppressions/", channel="sms"),
        pages.get(f"subscribers/{Subscriber.objects.get().id}/"),
        pages.get(f"jobs/{job_id}/"),
        pages.post("suppressions/erase/?channel=sms", address=PHONE),
    ):
        assert set(re.findall("dead|bounce", strip_tags(main_of(page)).lower())) == {"dead"}
    for page in pages.get("suppressions/"), pages.get("suppressions/import/"):
        assert ("Hard bounce<" in page.text, "replied_stop" in page.text) == (True, False)


def test_erasing_a_subscriber_counts_their_devices_jobs_and_says_that_their_room_stays(pages, api, test_api, send):
    add_subscriber(api, chatUrl=ROOM)
    api.post("/subscribers/ada/devices", {"token": TOKEN})
    send(test_api, "push")
    send(test_api, "chat")
    path = f"subscribers/{Subscriber.objects.get().id}/erase/"

    page = pages.get(path)

    assert ("straight to the room stay" in page.text, "Kept for other" in page.text) == (True, False)
    assert page.context["preview"].jobs == 1
    assert "Jobs found: 1" in pages.post(path).text


def test_a_person_is_erased_by_their_number(pages, send):
    confirming = pages.post("suppressions/erase/?channel=sms", address="+44 7400 123456")
    assert f'href="{pages.url("suppressions/?channel=sms")}">Cancel' in confirming.text
    pages.post("suppressions/erase/?channel=sms", **form_on(confirming))

    assert not Subscriber.objects.exists()
    assert pages.get("suppressions/", channel="webhook").status_code == 404


def test_a_subscribers_page_says_which_channels_reach_them(pages, api, send, twilio, worker):
    path = f"subscribers/{Subscriber.objects.get().id}/"
    assert pages.get(path).context["reachable"] == ["email"]

    api.post("/providers", twilio.provider)
    send(api, "feed")
    worker.drain()
    api.post("/suppressions", {"channel": "feed", "address": "ada"})

    reasons = pages.get(path).context["outlook"][0].reasons
    assert reasons == {"email": "", "sms": "", "feed": "the address was blocked by hand"}


def test_an_owner_changes_a_channels_settings_but_never_from_a_stale_form(pages, make_pages, api, send, twilio):
    def stored():
        return [api.get("/settings").data[name] for name in ("smsDailyCap", "smsCountries")]

    api.post("/providers", twilio.provider)
    send(api, "sms")
    path, page = pages.url("settings/channels/sms/"), pages.get("settings/")
    opened = form_on(page, f"{path}#sms")
    assert "1 of 1,000 segments" in page.text
    assert make_pages("member@example.com", role="member").post(path, **opened).status_code == 403
    assert "ISO code" in pages.post(path, **opened | {"smsCountries": "GB, UK"}).text

    api.patch("/settings", {"smsDailyCap": 50})
    assert "was changed after you opened" in pages.post(path, **opened | {"smsDailyCap": 70}).text
    pages.post(path, **opened | {"smsCountries": "us,gb"})
    assert stored() == [50, ["GB", "US"]]

    api.patch("/settings", {"smsCountries": []})
    pages.post(path, **form_on(pages.get("settings/"), f"{path}#sms") | {"smsDailyCap": ""})
    assert stored() == [1000, []]


@pytest.mark.both_setups
def test_more_channels_rows_take_no_more_queries(pages, api, test_api, send, worker):
    def add_rows(number):
        api.put(f"/templates/t{number}", {"sms": {"text": "Hi"}})
        api.post("/suppressions", {"channel": "sms", "address": f"+44740012340{number}"})
        send(api, "feed")
        for channel in SENDS:
            send(test_api, channel)
        worker.drain()

    def queries(path):
        with CaptureQueriesContext(connection) as made:
            assert pages.client.get(pages.url(path)).status_code == 200
        return len(made)

    paths = (
        "",
        "jobs/?test=1",
        "inbox/",
        "templates/",
        "suppressions/?channel=sms",
        f"subscribers/{Subscriber.objects.get().id}/",
    )
    add_rows(0)
    for_one = {path: queries(path) for path in paths}
    for number in range(1, 4):
        add_rows(number)

    assert [path for path in paths if queries(path) > for_one[path] + 1] == []


@pytest.mark.parametrize("channel", SENDS)
def test_hidden_sensitive_and_erased_content_is_on_no_page(pages, make_pages, test_api, send, worker, channel):
    def pages_with_text(reader, job_id):
        paths = "jobs/?test=1", "inbox/", f"jobs/{job_id}/", f"inbox/{job_id}/"
        found = {path: reader.client.get(reader.url(path)) for path in paths}
        assert [page.status_code for page in found.values()] == [200] * len(paths)
        return [path for path, page in found.items() if re.search(f"Kim|hush7f3a|{TOKEN}", page.text)]

    sensitive = send(test_api, channel, sensitive=True)
    worker.drain()
    assert pages_with_text(pages, sensitive) == []

    plain = send(test_api, channel)
    worker.drain()
    assert len(pages_with_text(pages, plain)) == 4
    assert pages_with_text(make_pages("member@example.com", role="member"), plain) == []

    Content.objects.all().delete()
    assert "content has been erased" in pages.get(f"jobs/{plain}/").text


def test_a_job_that_the_sms_cap_holds_says_so(pages, api, send, twilio, worker):
    api.post("/providers", twilio.provider)
    job_id = send(api, "sms", sendAt=(timezone.now() + timedelta(days=2)).isoformat())
    assert "Scheduled for" in pages.get("jobs/").text
    api.patch("/settings", {"smsDailyCap": 0})

    pages.post(f"jobs/{job_id}/send-now/")
    worker.drain()

    assert "Held until" in pages.get("jobs/").text
    held = "It is held until the daily cap of 0 SMS segments has room"
    assert f"{held}. It is looked at again at" in pages.get(f"jobs/{job_id}/").text
    pages.post("pauses/", channel="sms")
    page = " ".join(pages.get(f"jobs/{job_id}/").text.split())
    assert ("until you resume a pause" in page, "scheduled for" in page) == (True, False)
