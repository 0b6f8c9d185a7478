from datetime import UTC, datetime

import pytest

from tests.sms.conftest import ADA, PUBLIC_URL, connect, post
from tests.support.emails import SENDER
from tests.support.feeds import Reader
from tests.support.people import add_subscriber, add_topic, choose
from tests.support.workflows import BELL, GATHER, MAIL, add_workflow, inbox, run_of, statuses, step, trigger, until

PAUSE = {"id": "pause", "type": "delay", "seconds": 60}
TEXT = {"id": "text", "type": "sms", "template": "comment"}


def fallback(first, **wait):
    """Return steps that ring the bell unless the message of `first` is delivered within five minutes."""
    arrived = {"id": "arrived", "type": "wait", "step": first["id"], "for": "delivered", "seconds": 300} | wait
    return first, arrived, BELL | {"if": f"steps.{first['id']}.delivered == false"}


@pytest.fixture
def server(api, smtp):
    assert api.post("/providers", smtp.provider).status_code == 201
    api.put("/sender", {"from": SENDER})
    return smtp


@pytest.fixture
def public(settings, monkeypatch):
    monkeypatch.setattr("notifykit.core.middleware.LOCAL_NAMES", ["testserver"])
    settings.PUBLIC_URL = settings.CONFIGURED_URL = PUBLIC_URL


def test_a_step_sends_on_each_channel_with_its_options(api, test_api, simulation, receiver):
    add_subscriber(api, phone=ADA, chatUrl=f"{receiver.url}/room")
    api.post("/subscribers/ada/devices", {"token": "the-app-of-ada"})
    options = {"email": {"replyTo": "help@shop.example"}, "sms": {"from": "Shop"}, "chat": {"service": "slack"}}
    options |= {"push": {"collapseKey": "c"}, "feed": {"data": {"kind": "comment"}}}
    shared = {"template": "comment", "priority": "critical", "metadata": {"a": "b"}, "expiresIn": 60}
    add_workflow(api, *({"id": name, "type": name} | shared | own for name, own in options.items()))

    sent = trigger(test_api, "Hello")
    simulation.work()

    run = run_of(test_api, sent)
    for name, own in options.items():
        [payload], job = inbox(test_api, name), test_api.job(step(run, name)["jobId"])
        assert (payload.items() >= own.items(), "Hello" in payload.values()) == (True, True), payload
        assert (job["priority"], job["metadata"], job["runId"]) == (1, {"a": "b"}, run["id"])
        assert job["expiresAt"] is not None


def test_a_step_with_no_address_is_skipped_with_that_reason_and_the_run_goes_on(api, simulation):
    add_subscriber(api, email=None)
    channels = "email", "sms", "push", "chat"
    add_workflow(api, *({"id": name, "type": name, "template": "comment"} for name in channels), BELL)

    sent = trigger(api)
    simulation.work()

    run = run_of(api, sent)
    assert statuses(run) == dict.fromkeys(channels, "skipped") | {"bell": "completed"}
    assert all(step(run, name)["reason"].startswith("The subscriber has no ") for name in channels)


def test_a_step_with_an_address_but_no_provider_fails(api, simulation):
    add_workflow(api, MAIL)

    sent = trigger(api)
    simulation.work()

    assert run_of(api, sent)["errorCode"] == "no_provider"


def test_the_next_step_sees_a_change_of_address(api, server, simulation):
    add_workflow(api, PAUSE, MAIL)
    trigger(api)
    simulation.work()

    api.patch("/subscribers/ada", {"email": "moved@example.com"})
    simulation.run(seconds=61)

    assert [mail.message["To"] for mail in server.received] == ["Ada <moved@example.com>"]


def test_the_next_step_sees_an_opt_out_and_makes_no_job(api, server, simulation):
    add_topic(api)
    add_workflow(api, PAUSE, MAIL, BELL | {"if": "steps.mail.status == 'skipped'"}, topic="comments")
    sent = trigger(api)
    simulation.work()

    choose(api, topics={"comments": {"email": False}})
    simulation.run(seconds=61)

    mail = step(run_of(api, sent), "mail")
    assert (mail["status"], mail["jobId"], server.received, Reader(api).titles()) == ("skipped", None, [], ["Hi"])
    assert "turned off the topic comments by email" in mail["reason"]


def test_an_opt_out_also_stops_the_job_that_a_step_has_made(api, server, simulation):
    add_topic(api)
    add_workflow(api, MAIL, topic="comments")
    pause = api.post("/pauses", {"channel": "email"}).data
    sent = trigger(api)
    simulation.work()

    choose(api, channels={"email": False})
    api.delete(f"/pauses/{pause['id']}")
    simulation.work()

    mail = step(run_of(api, sent), "mail")
    assert (mail["status"], mail["reason"]) == ("skipped", "The subscriber has turned off email")


def test_in_quiet_hours_the_message_waits_and_says_until_when(api, twilio, simulation):
    connect(api, twilio)
    add_topic(api)
    add_subscriber(api, phone=ADA, timeZone="Europe/Berlin")
    choose(api, quietHours={"from": "22:00", "to": "07:00"})
    add_workflow(api, TEXT, topic="comments")
    simulation.time = datetime(2037, 1, 5, 23, tzinfo=UTC)

    sent = trigger(api)
    simulation.work()

    run = run_of(api, sent)
    assert (step(run, "text")["status"], until(run, "text")) == ("waiting", datetime(2037, 1, 6, 6, tzinfo=UTC))
    assert ("quiet hours" in step(run, "text")["reason"], twilio.received) == (True, [])
    simulation.skip(hours=7)
    simulation.work()
    assert len(twilio.received) == 1


@pytest.mark.parametrize(("cancel_unsent", "mails"), [(True, 0), (False, 1)])
def test_when_a_provider_is_down_the_wait_times_out_and_the_fallback_goes(
    api, server, simulation, cancel_unsent, mails
):
    add_workflow(api, *fallback(MAIL, cancelUnsent=cancel_unsent))
    server.switch_off()
    sent = trigger(api)

    simulation.run(seconds=299)
    assert Reader(api).titles() == []
    simulation.run(seconds=2)
    assert Reader(api).titles() == ["Hi"]
    server.switch_on()
    simulation.run(hours=2)

    assert len(server.received) == mails
    assert "timed out" in step(run_of(api, sent), "arrived")["reason"]


def test_where_a_provider_reports_nothing_delivered_means_accepted(api, server, simulation):
    add_workflow(api, *fallback(MAIL))

    sent = trigger(api)
    simulation.work()

    assert statuses(run_of(api, sent)) == {"mail": "completed", "arrived": "completed", "bell": "skipped"}


def test_an_sms_counts_as_delivered_if_no_callback_could_reach_us(api, twilio, simulation):
    connect(api, twilio)
    add_subscriber(api, phone=ADA)
    add_workflow(api, *fallback(TEXT))

    sent = trigger(api)
    simulation.work()

    assert statuses(run_of(api, sent))["bell"] == "skipped"


@pytest.mark.parametrize(
    ("report", "bell"), [(["delivered"], "skipped"), (["undelivered", "unreachable"], "completed")]
)
def test_a_wait_ends_with_the_providers_report(api, public, carrier, simulation, report, bell):
    connect(api, carrier)
    add_subscriber(api, phone=ADA)
    add_workflow(api, *fallback(TEXT))
    sent = trigger(api)
    simulation.work()
    assert statuses(run_of(api, sent)) == {"text": "completed", "arrived": "waiting", "bell": "pending"}

    post(carrier.status(carrier.received[0], *report))
    simulation.work()

    assert statuses(run_of(api, sent))["bell"] == bell


@pytest.mark.parametrize("trouble", ["no address", "refused"])
def test_a_wait_ends_at_once_when_its_message_can_no_longer_arrive(api, server, simulation, trouble):
    add_workflow(api, *fallback(MAIL))
    server.refuse("ada@example.com")
    if trouble == "no address":
        add_subscriber(api, email=None)

    trigger(api)
    simulation.work()

    assert Reader(api).titles() == ["Hi"]


@pytest.mark.parametrize(("address", "status"), [("open", "completed"), ("delivered", "waiting")])
def test_an_email_is_read_when_it_is_opened(api, test_api, simulation, address, status):
    add_workflow(api, MAIL, {"id": "seen", "type": "wait", "step": "mail", "for": "read", "seconds": 60})

    sent = trigger(test_api, to=[{"id": "ada", "email": f"{address}@notifykit.test"}])
    simulation.work()

    assert run_of(test_api, sent)["status"] == status


def test_conditions_read_the_subscriber_when_the_step_runs(api, simulation):
    add_workflow(api, PAUSE, BELL | {"if": "subscriber.data.plan == 'pro' and data.total > 100 and actor == nil"})
    for total in 100, 100.5:
        trigger(api, str(total), data={"total": total})
    trigger(api, "no total")
    simulation.work()

    api.patch("/subscribers/ada", {"data": {"plan": "pro"}})
    simulation.run(seconds=61)

    assert Reader(api).titles() == ["100.5"]


def test_an_event_step_publishes_the_run_to_each_endpoint_that_wants_it(api, add, receiver, simulation):
    for path, types in ("/crm", ["comment.*"]), ("/audit", ["*"]), ("/other", ["order.paid"]):
        add(path, types, client=api)
    event = {"id": "tell", "type": "event", "eventType": "comment.made"}
    add_workflow(api, GATHER, event, event | {"id": "nobody", "consumer": "shop-17"})

    sent = trigger(api, "a", actor="kim")
    trigger(api, "b")
    simulation.run(seconds=601)

    run, item = run_of(api, sent), {"data": {"text": "a"}, "actor": {"id": "kim"}}
    digest = {"items": [item, {"data": {"text": "b"}, "actor": None}], "count": 2}
    data = {"workflow": "flow", "runId": run["id"], "subscriber": "ada", **item, "digest": digest}
    assert {each.target: each.json()["data"] for each in receiver.received} == {"/crm": data, "/audit": data}
    assert (len(step(run, "tell")["jobIds"]), step(run, "nobody")["status"]) == (2, "skipped")
