from datetime import UTC, datetime, timedelta

import pytest

from tests.support.feeds import Reader
from tests.support.people import add_subscriber
from tests.support.workflows import BELL, DIGEST_BELL, add_workflow, run_of, runs, step, trigger, until


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("zone", "timing", "start", "expected"),
    [
        ("Europe/Berlin", {"at": "09:00"}, "2037-03-27T12:00", ["03-28T08:00", "03-29T07:00", "03-30T07:00"]),
        ("Europe/Berlin", {"at": "09:00"}, "2037-10-23T12:00", ["10-24T07:00", "10-25T08:00", "10-26T08:00"]),
        ("Europe/Berlin", {"at": "02:30"}, "2037-03-27T12:00", ["03-28T01:30", "03-29T01:30", "03-30T00:30"]),
        ("Europe/Berlin", {"at": "02:30"}, "2037-10-23T12:00", ["10-24T00:30", "10-25T00:30", "10-26T01:30"]),
        # Monday and Friday mornings there are still Sunday and Thursday in UTC.
        (
            "Pacific/Auckland",
            {"at": "09:00", "days": ["mon", "fri"]},
            "2037-01-03T12:00",
            ["01-04T20:00", "01-08T20:00", "01-11T20:00"],
        ),
        (None, {"at": "09:00"}, "2037-01-03T09:00", ["01-04T09:00", "01-05T09:00", "01-06T09:00"]),
    ],
)
def test_a_daily_digest_closes_once_a_day_on_the_persons_clock(
    api, simulation, settings, zone, timing, start, expected
):
    settings.TIME_ZONE = "America/Los_Angeles"
    add_subscriber(api, timeZone=zone)
    add_workflow(api, {"id": "daily", "type": "digest"} | timing, DIGEST_BELL)
    simulation.time, closes = utc(start), []

    for day in range(3):
        sent = trigger(api)  # Just after the last close, which is within the hour that autumn repeats.
        simulation.work()
        closes.append(until(run_of(api, sent), "daily"))
        simulation.time = closes[-1] - timedelta(seconds=1)
        simulation.work()
        assert len(Reader(api).items()) == day
        simulation.time = closes[-1]
        simulation.work()
        assert len(Reader(api).items()) == day + 1

    assert closes == [utc(f"2037-{moment}") for moment in expected]


def test_a_delay_lasts_until_the_time_in_the_data(api, simulation):
    add_workflow(api, {"id": "pause", "type": "delay", "until": "data.times.0"}, BELL)
    simulation.time = utc("2037-01-05T00:00")

    for text, time in ("late", "2037-01-05T07:30:00+05:30"), ("past", "2030-01-01T00:00:00Z"):
        trigger(api, text, data={"times": [time]})
    simulation.work()

    assert (Reader(api).titles(), until(runs(api)[0], "pause")) == (["past"], utc("2037-01-05T02:00"))
    simulation.skip(hours=2)
    simulation.work()
    assert Reader(api).titles() == ["late", "past"]


@pytest.mark.parametrize(
    ("time", "cause"),
    [
        (None, "is required"),
        ("2037-01-05T10:00", "needs an offset"),
        (5, "ISO 8601"),
        ("2900-01-01T00:00Z", "365 days"),
    ],
)
def test_a_bad_time_is_refused_at_the_trigger_or_fails_the_run_that_needs_it(api, simulation, time, cause):
    delay = {"id": "pause", "type": "delay", "until": "data.due"}
    add_workflow(api, delay, name="always")
    add_workflow(api, delay | {"if": "data.text == 'wait'"})

    refused = api.post("/workflows/always/trigger", {"to": ["ada"], "data": {"due": time}})
    needed, unneeded = trigger(api, "wait", data={"due": time}), trigger(api, data={"due": time})
    simulation.work()

    assert (refused.status_code, cause in refused.body["error"]) == (400, True)
    assert cause in step(run_of(api, needed), "pause")["reason"]
    assert (run_of(api, needed)["status"], run_of(api, unneeded)["status"]) == ("failed", "completed")


def test_continuing_ends_one_delay_only(api, simulation):
    add_workflow(api, *({"id": name, "type": "delay", "seconds": 3600} for name in ("first", "second")))
    sent = trigger(api)
    simulation.work()

    api.post(f"/runs/{run_of(api, sent)['id']}/continue")
    simulation.work()

    assert [each["status"] for each in run_of(api, sent)["steps"]] == ["completed", "waiting"]


def test_messages_that_fall_due_at_a_time_of_day_give_way_unless_their_step_says_otherwise(api, simulation):
    morning = {"id": "morning", "type": "delay", "at": "09:00"}
    add_workflow(api, BELL, morning, BELL | {"id": "later"}, BELL | {"id": "urgent", "priority": "critical"})
    sent = trigger(api)
    simulation.work()

    simulation.skip(days=1)
    simulation.work()

    assert [api.job(each["jobId"])["priority"] for each in run_of(api, sent)["steps"] if each["jobId"]] == [5, 10, 1]
