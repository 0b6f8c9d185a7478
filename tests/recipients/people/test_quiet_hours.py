from datetime import UTC, datetime, time, timedelta

import pytest
from django.utils import timezone

from jobs.models import Job, State
from recipients.models import Subscriber
from recipients.preferences.quiet_hours import end_of_quiet
from tests.support.people import add_subscriber, add_topic, choose

PHONE = "+447400123456"


@pytest.fixture
def quiet_until(api):
    """The end of the quiet hours that `ada`, who lives in Kolkata, is now in."""
    add_topic(api)
    add_topic(api, "security", required=True)
    add_subscriber(api, phone=PHONE, timeZone="Asia/Kolkata")
    end = timezone.now().replace(second=0, microsecond=0) + timedelta(hours=1)
    local = end + timedelta(hours=5, minutes=30)
    choose(api, quietHours={"from": f"{local - timedelta(hours=2):%H:%M}", "to": f"{local:%H:%M}"})
    return end


@pytest.fixture
def text(test_api, worker):
    def text(**fields):
        whom = {} if "to" in fields else {"subscriber": "ada"}
        job_id = test_api.post("/notifications/sms", {"text": "Hi", **whom, **fields}).data["jobId"]
        worker.drain()
        return test_api.job(job_id)

    return text


@pytest.mark.both_setups
def test_quiet_hours_hold_an_optional_message_and_cost_it_nothing(quiet_until, text):
    for job in text(topic="comments", maxAttempts=1), text(to=PHONE, marketing=True):
        assert (job["status"], job["attempts"], job["deliveryLogs"], job["startedAt"]) == ("pending", 0, [], None)
        assert job["waiting"]["reason"] == "quiet_hours"
        assert datetime.fromisoformat(job["waiting"]["until"]) == quiet_until


def test_they_do_not_hold_what_cannot_be_turned_off_or_email(quiet_until, text, test_api, worker):
    email = test_api.send_email(topic="comments")["jobId"]

    assert [text()["status"], text(topic="security")["status"], test_api.job(email)["status"]] == ["completed"] * 3


@pytest.mark.parametrize(
    ("path", "change"), [("/preferences", {"quietHours": None}), ("", {"timeZone": "America/Chicago"})]
)
def test_a_held_message_goes_when_they_no_longer_apply(api, test_api, worker, quiet_until, text, path, change):
    jobs = [text(topic="comments"), text(to=PHONE, topic="comments")]

    api.patch(f"/subscribers/ada{path}", change)
    worker.drain()

    assert [(job["status"], job["errorCode"]) for job in (test_api.job(each["id"]) for each in jobs)] == [
        ("completed", None)
    ] * 2


def test_a_no_during_the_wait_stops_it(api, test_api, worker, quiet_until, text):
    job = text(topic="comments")
    choose(api, channels={"sms": False})

    test_api.post(f"/notifications/jobs/{job['id']}/send-now")
    worker.drain()

    assert test_api.job(job["id"])["errorCode"] == "suppressed"


def test_a_hold_stops_the_clock_of_a_failing_job_and_does_not_reset_it(worker, quiet_until, text):
    job, now = text(topic="comments"), timezone.now()
    Job.objects.update(state=State.BACKOFF, due_at=now, failing_since=now - timedelta(hours=15))

    worker.drain()

    failing_for = quiet_until - Job.objects.get(id=job["id"], state=State.SCHEDULED).failing_since
    assert timedelta(hours=15) <= failing_for < timedelta(hours=15, minutes=1)


def test_a_held_message_keeps_its_place_in_line_and_says_why_it_expired(test_api, worker, quiet_until, text):
    held, behind = text(topic="comments", orderingKey="ada"), text(orderingKey="ada")
    assert behind["waiting"]["reason"] == "ordering"

    Job.objects.filter(id=held["id"]).update(expires_at=timezone.now())
    worker.start()

    assert test_api.wait_for(behind["id"])["status"] == "completed"
    assert test_api.job(held["id"])["errorMessage"].endswith("expiresAt. The recipient's quiet hours held it.")


@pytest.mark.parametrize(
    ("start", "end", "now", "expected"),
    [
        ("22:00", "07:00", "2027-01-05T20:59", None),
        ("22:00", "07:00", "2027-01-05T21:00", "2027-01-06T06:00"),
        ("22:00", "07:00", "2027-01-06T05:59", "2027-01-06T06:00"),
        ("22:00", "07:00", "2027-01-06T06:00", None),
        ("12:00", "14:00", "2027-01-05T12:00", "2027-01-05T13:00"),
        ("22:00", "07:00", "2027-03-27T22:00", "2027-03-28T05:00"),  # The night that the clocks go forward.
        ("22:00", "02:30", "2027-03-27T22:00", "2027-03-28T01:30"),  # That day has no 02:30.
        ("22:00", "02:30", "2027-10-31T00:10", "2027-10-31T00:30"),  # That day has two.
        ("22:00", "02:30", "2027-10-31T01:10", "2027-10-31T01:30"),
    ],
)
def test_they_end_at_the_local_time(start, end, now, expected):
    berliner = Subscriber(time_zone="Europe/Berlin", quiet_from=time.fromisoformat(start))
    berliner.quiet_to = time.fromisoformat(end)

    found = end_of_quiet(berliner, datetime.fromisoformat(now).replace(tzinfo=UTC))

    assert (found and f"{found:%Y-%m-%dT%H:%M}") == expected
