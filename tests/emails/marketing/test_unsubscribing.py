import logging
import os

import pytest
from django.test import Client
from django.utils.http import urlsafe_base64_decode, urlsafe_base64_encode

from jobs.models import Job
from notifykit.core.encryption import rotate
from notifykit.core.logging import Lines
from tests.emails.marketing.conftest import SITE

ONE_CLICK = {"List-Unsubscribe": "One-Click"}


@pytest.fixture
def listed(api):
    return lambda: [(one["email"], one["reason"]) for one in api.get("/suppressions").data["data"]]


def click(link):
    return Client(enforce_csrf_checks=True).post(link, ONE_CLICK)


def test_a_get_only_asks(mailed, listed):
    page = Client().get(mailed[1])

    assert "Unsubscribe from Acme?" in page.text
    assert listed() == []


@pytest.mark.both_setups
def test_a_post_stops_that_tenants_marketing_and_nothing_else(api, mailed, listed, deliver, make_api):
    job, link = mailed

    for reply in click(link), click(link):
        assert (reply.status_code, reply.cookies) == (200, {})

    assert listed() == [("ada@example.com", "unsubscribe")]
    assert [(one["type"], one["recipient"]) for one in api.job(job["id"])["events"]] == [
        ("unsubscribed", "ada@example.com")
    ]
    assert deliver()["errorCode"] == "suppressed"
    assert deliver(marketing=False)["status"] == "completed"
    assert deliver(make_api(test=True))["status"] == "completed"


def test_the_link_outlives_its_job_and_a_change_of_keys(mailed, listed, settings):
    Job.objects.all().delete()
    settings.ENCRYPTION_KEYS = [os.urandom(32), *settings.ENCRYPTION_KEYS]
    rotate()
    settings.ENCRYPTION_KEYS, settings.SECRET_KEY = settings.ENCRYPTION_KEYS[:1], "another" * 8

    assert click(mailed[1]).status_code == 200
    assert listed() == [("ada@example.com", "unsubscribe")]


def test_the_token_hides_the_address_and_a_damaged_one_does_nothing(mailed, listed):
    token = urlsafe_base64_decode(mailed[1].removeprefix("/u/"))
    assert b"example" not in token

    flipped = [token[:at] + bytes([token[at] ^ 1]) + token[at + 1 :] for at in range(len(token))]
    for bad in *map(urlsafe_base64_encode, [*flipped, token[:-1], token[:16]]), "preview", "%00", "é":
        assert click(f"/u/{bad}").status_code == 404
    assert listed() == []


def test_the_token_stays_out_of_the_logs(mailed, caplog):
    caplog.set_level(logging.DEBUG, "notifykit.core")
    caplog.handler.setFormatter(Lines())

    click(mailed[1])

    assert "route=/u/<str:token>" in caplog.text
    assert mailed[1] not in caplog.text


def test_a_test_keys_link_suppresses_nobody(test_api, deliver, listed):
    deliver(test_api)
    [message] = test_api.get("/inbox").data["data"]

    assert "unsubscribes nobody" in click(message["payload"]["headers"]["List-Unsubscribe"].strip("<>")).text
    assert listed() == []


@pytest.mark.both_setups
@pytest.mark.parametrize("purged", ["never", "before", "after"])
def test_an_erased_person_can_unsubscribe_and_stays_erased(api, mailed, listed, deliver, purged):
    if purged == "before":
        Job.objects.all().delete()
    api.post("/erasures", {"email": "ada@example.com"})
    if purged == "after":
        Job.objects.all().delete()

    click(mailed[1])

    assert listed() == [(None, "unsubscribe")]
    assert deliver()["errorCode"] == "suppressed"


def test_one_who_came_back_after_an_erasure_is_listed_by_name(api, mailed, listed, deliver, resend):
    api.post("/erasures", {"email": "ada@example.com"})
    deliver()

    click(resend.received[-1].headers["List-Unsubscribe"].strip("<>").removeprefix(SITE))

    assert listed() == [("ada@example.com", "unsubscribe")]


def test_the_link_that_a_live_job_shows_unsubscribes_nobody(api, mailed, listed):
    job, link = mailed
    shown = api.job(job["id"])["payload"]["headers"]["List-Unsubscribe"].strip("<>").removeprefix(SITE)

    assert (click(shown).status_code, len(shown), listed()) == (404, len(link), [])


def test_an_endpoint_hears_of_it_once(api, mailed, receiver, worker):
    job, link = mailed
    assert api.post("/endpoints", {"url": receiver.url, "eventTypes": ["email.unsubscribed"]}).status_code == 201

    click(link)
    click(link)
    worker.drain()

    [event] = [request.json() for request in receiver.received]
    assert event["type"] == "email.unsubscribed"
    assert (event["data"]["jobId"], event["data"]["recipient"]) == (job["id"], "ada@example.com")


@pytest.mark.parametrize("blocked_first", [False, True])
def test_an_unsubscribe_outlasts_a_block_and_its_removal(api, mailed, deliver, blocked_first):
    steps = [lambda: click(mailed[1]), lambda: api.post("/suppressions", {"email": "ada@example.com"})]
    for step in reversed(steps) if blocked_first else steps:
        step()
    assert deliver(marketing=False)["errorCode"] == "suppressed"

    api.delete("/suppressions/ada@example.com")

    assert (deliver()["errorCode"], deliver(marketing=False)["status"]) == ("suppressed", "completed")
