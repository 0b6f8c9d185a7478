"""Sending to rooms and subscribers, naming a room, and keeping its URL secret."""

import logging
from datetime import timedelta
from importlib import import_module
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from django.apps import apps
from django.db import connection

from jobs.models import Job
from recipients.models import Subscriber
from recipients.subscribers.rooms import normalize_room
from tests.support.leaks import tables_with, tables_with_plain
from tests.support.people import add_subscriber, add_topic, choose
from tests.support.receiver import Reply

SLACK = "https://hooks.slack.com/services/T000/B000/hush7f3ahush7f3a"


def test_a_name_is_the_same_for_every_key_and_spelling():
    spellings = [
        SLACK,
        SLACK.replace("hooks.slack.com", "HOOKS.Slack.com.:443"),
        f" {SLACK}#top",
        "hooks.slack.com~61e10f62e3ed92bc3a02",
    ]

    assert set(map(normalize_room, spellings)) == {"hooks.slack.com~61e10f62e3ed92bc3a02"}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"url": None}, "url: is required"),
        ({"subscriber": "ada"}, "comes from the subscriber"),
        ({"url": None, "subscriber": "ada"}, "has no chatUrl"),
        ({"service": "discord"}, "belongs to Slack"),
        ({"url": SLACK.replace(".com", ".com.example")}, "does not tell"),
        ({"url": SLACK.replace("hooks.", "nothooks.")}, "does not tell"),
        ({"url": SLACK.replace("//", "//ada:pw@")}, "must not hold a login"),
        ({"url": SLACK.removeprefix("https://")}, "incoming webhook"),
        ({"text": " \n"}, "must not be empty"),
        ({"text": "a\0b"}, "U+0000"),
    ],
)
def test_a_bad_request_names_its_cause_and_not_the_url(api, fields, cause):
    add_subscriber(api)

    reply = api.post("/notifications/chat", {"url": SLACK, "text": "Hello"} | fields)

    assert reply.status_code == 400
    assert cause in reply.content.decode()
    assert b"hush7f3a" not in reply.content


def test_the_guard_is_asked_at_intake_and_when_a_url_is_saved(api, fake, settings):
    add_subscriber(api, chatUrl=(url := fake.add_room()))
    settings.ALLOWED_NETWORKS = []
    message = {"text": "Hello", "service": "slack"}

    for reply in [
        api.post("/notifications/chat", message | {"url": url}),
        api.post("/notifications/chat", message | {"subscriber": "ada"}),
        api.put("/subscribers/kim", {"chatUrl": url}),
    ]:
        assert (reply.status_code, b"NOTIFYKIT_ALLOWED_NETWORKS" in reply.content) == (400, True)


def test_the_send_names_the_service_of_a_subscribers_unknown_host(api, any_chat, send, simulation):
    add_subscriber(api, chatUrl=any_chat.add_room())

    job_id = send(subscriber="ada", service=any_chat.name.upper(), idempotencyKey="once")
    again = api.post("/notifications/chat", {"url": SLACK, "text": "Hello", "idempotencyKey": "once"})
    simulation.work()

    assert (any_chat.texts(), Job.objects.count()) == (["Hello"], 1)
    assert job_id in again.content.decode()


@pytest.mark.both_setups
def test_the_url_is_nowhere_to_be_read(api, any_chat, send, add, receiver, pages, operator, simulation, caplog):
    caplog.set_level(logging.DEBUG)
    url = any_chat.add_room(any_chat.host)
    token = url[-20:]
    add(types=["job.completed", "job.failed", "chat.failed"])
    add_subscriber(api, chatUrl=url)
    jobs = []
    for trouble in None, Reply(400, body=url), Reply(302, {"Location": url}), Reply(403, body=url), any_chat.gone:
        any_chat.reply_at(url, trouble)
        jobs.append(send(subscriber="ada"))
        simulation.run(seconds=10)
    replies = [api.post("/pauses", {"channel": "chat", "destination": url})]
    replies += [api.post("/suppressions", {"channel": "chat", "address": url})]
    replies += map(api.get, ["/notifications/jobs", "/suppressions?channel=chat", "/subscribers/ada", "/pauses"])
    replies += [api.get(f"/notifications/jobs/{job_id}") for job_id in jobs]
    replies += map(pages.get, ["", "jobs/", "pauses/", *(f"jobs/{job_id}/" for job_id in jobs)])
    replies += [operator.get(f"/admin/jobs/deadletter/{path}", follow=True) for path in ("", f"{jobs[1]}/change/")]

    assert {reply.status_code for reply in replies} <= {200, 201}
    assert len(any_chat.requests) == len(receiver.received) - 1 == 5
    shown = b"".join([*(reply.content for reply in replies), *(request.body for request in receiver.received)])
    assert token not in shown.decode() + caplog.text
    assert tables_with_plain(token) == set()
    assert tables_with(token) == {"jobs_content", "recipients_subscriber"}


@pytest.mark.parametrize("by_name", [True, False])
def test_a_room_is_paused_found_and_suppressed_by_name_or_url(api, fake, url, send, pages, simulation, by_name):
    job_id, other = send(url), send(fake.add_room(fake.host))
    room = api.job(job_id)["destination"]
    named = room if by_name else url

    pause = api.post("/pauses", {"destination": named}).data
    simulation.work()
    assert (pause["destination"], len(fake.posts), api.job(other)["status"]) == (room, 1, "completed")
    for name in "destination", "recipient":
        assert [job["id"] for job in api.get(f"/notifications/jobs?{name}={quote(named)}").data["data"]] == [job_id]
    listed = pages.get("jobs/", q=named).text
    assert (job_id in listed, other in listed) == (True, False)

    assert api.post("/suppressions", {"channel": "chat", "address": named}).data["address"] == room
    api.delete(f"/pauses/{pause['id']}")
    simulation.work()
    assert (api.job(job_id)["errorCode"], len(fake.posts)) == ("suppressed", 1)


def test_a_long_url_is_still_a_filter(api, send):
    job_id = send(url := f"{SLACK}?sig={'x' * 500}")
    api.post("/suppressions", {"channel": "chat", "address": url})

    for name in "destination", "recipient":
        assert [job["id"] for job in api.get(f"/notifications/jobs?{name}={quote(url)}").data["data"]] == [job_id]
    assert len(api.get(f"/suppressions?channel=chat&address={quote(url)}").data["data"]) == 1


def test_a_subscribers_choices_bind_what_is_sent_straight_to_their_url(api, fake, url, send, simulation):
    add_topic(api)
    add_subscriber(api, chatUrl=url)
    choose(api, channels={"chat": False})
    stopped = send(url, topic="comments")
    send(url, text="Required")
    simulation.work()
    api.patch("/subscribers/ada", {"chatUrl": None})
    send(url, topic="comments", text="No longer theirs")
    simulation.work()

    assert (api.job(stopped)["errorCode"], fake.texts()) == ("suppressed", ["Required", "No longer theirs"])


def test_quiet_hours_hold_a_message_until_they_end(api, fake, url, send, simulation):
    add_subscriber(api, chatUrl=url, timeZone="UTC")
    hour = timedelta(hours=1)
    choose(api, quietHours={"from": f"{simulation.time - hour:%H:%M}", "to": f"{simulation.time + hour:%H:%M}"})
    send(subscriber="ada", marketing=True)

    simulation.run(minutes=50)
    assert fake.posts == []
    simulation.run(minutes=11)
    assert fake.texts() == ["Hello"]


@pytest.mark.both_setups
def test_the_upgrade_names_stored_rooms_and_keeps_a_url_that_is_not_valid(api):
    for name in "ada", "kim":
        add_subscriber(api, name, chatUrl=SLACK)
    kim = Subscriber.objects.get(external_id="kim")
    kim.chat_url = "https://chat.example:0/hook"
    kim.save()
    Subscriber.objects.update(chat_room="")

    migration = import_module("recipients.migrations.0006_subscriber_chat_room")
    migration.name_rooms(apps, SimpleNamespace(connection=connection))

    assert dict(Subscriber.objects.values_list("external_id", "chat_room")) == {"ada": normalize_room(SLACK), "kim": ""}
    reply = api.post("/notifications/chat", {"subscriber": "kim", "text": "Hello", "service": "slack"})
    assert b"must have a port" in reply.content


@pytest.mark.parametrize("by_email", [True, False])
def test_erasing_a_subscriber_leaves_what_was_sent_straight_to_the_room(api, fake, url, send, simulation, by_email):
    add_subscriber(api, chatUrl=url)
    theirs, teams = send(subscriber="ada", text="For Ada"), send(url, text="For the team")

    erased = api.post("/erasures", {"email": "ada@example.com"}) if by_email else api.delete("/subscribers/ada")
    simulation.work()

    assert (erased.data["cancelled"], api.job(theirs)["status"], fake.texts()) == (1, "cancelled", ["For the team"])
    assert api.job(teams)["payload"]["text"] == "For the team"
    assert tables_with("for ada") == set()


@pytest.mark.parametrize("by_name", [True, False])
def test_erasing_a_room_erases_all_that_was_sent_to_it(api, url, send, by_name):
    add_subscriber(api, chatUrl=url)
    jobs = [send(url), send(subscriber="ada")]

    api.post("/erasures", {"channel": "chat", "address": normalize_room(url) if by_name else url})

    assert {api.job(job_id)["status"] for job_id in jobs} == {"cancelled"}
    assert tables_with(url[-20:]) == set()


@pytest.mark.parametrize("listed", ["name", "host"])
def test_only_deliver_to_reaches_a_room_by_its_name_or_host(api, fake, url, send, simulation, listed):
    entry = normalize_room(url) if listed == "name" else fake.host
    assert api.patch("/settings", {"onlyDeliverTo": [entry]}).status_code == 200
    jobs = [send(each, service="slack") for each in (url, fake.add_room(fake.host), fake.add_room())]

    simulation.work()

    assert [api.job(job_id)["captured"] for job_id in jobs] == [False, listed == "name", True]
    assert len(fake.posts) == (1 if listed == "name" else 2)


def test_a_page_shows_the_text_as_text_unless_it_is_sensitive(api, url, send, pages):
    shown, hidden = send(url, text="<b>Paid</b>"), send(url, text="Code 481516", sensitive=True)

    assert "&lt;b&gt;Paid&lt;/b&gt;</p>" in pages.get(f"jobs/{shown}/").text
    assert "481516" not in pages.get(f"jobs/{hidden}/").text + pages.get("jobs/").text + str(api.job(hidden))


def test_the_free_plan_has_chat_within_its_quota(make_api, fake, url, send, simulation):
    free = make_api(plan="free")
    send(url, free)
    simulation.work()

    over = free.post("/notifications/batch", {"notifications": [{"type": "chat", "url": url, "text": "Hi"}] * 100})

    assert (fake.texts(), over.body["code"]) == (["Hello"], "quota_exceeded")
