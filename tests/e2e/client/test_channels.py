"""SMS, push, chat and the feed, with the demo's fakes as the far side."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import get_args
from uuid import uuid4

import pytest
import urllib3

from notifykit_client import Chat, Feed, NotifyKit, Push, Sms, Spool, Webhook
from notifykit_client.resources.suppressions import Reason
from ops.demo.keys import TWILIO, new_service_account, new_subscription
from recipients.models import Suppression

pytestmark = pytest.mark.only_on("embedded")

PHONE = "+12025550123"
PARTS = {
    "sms": {"text": "{{ who }} replied"},
    "push": {"title": "{{ who }} replied", "url": "/threads/7"},
    "chat": {"text": "{{ who }} replied"},
    "feed": {"body": "{{ who }} replied"},
}


@pytest.fixture(scope="module")
def client(server):
    """A tenant of its own, with a provider for each channel."""
    client = NotifyKit(server.url, server.create_tenant("Channels").key)
    client.providers.add(
        "TWILIO", account_sid=TWILIO["accountSid"], auth_token=TWILIO["authToken"], from_=TWILIO["from"]
    )
    client.providers.add("FCM", service_account=new_service_account())
    assert client.providers.add("WEBPUSH", subject="ops@shop.example").credentials["publicKey"]
    return client


@pytest.fixture
def person(client, campaign, services):
    client.subscribers.save(campaign, phone=PHONE, chat_url=f"{services}/chat/room")
    client.devices.add(campaign, token=uuid4().hex)
    yield campaign
    client.subscribers.change(campaign, phone=None, chat_url=None)


@pytest.fixture
def completed(client, wait_until):
    def completed(job_id):
        wait_until(lambda: client.jobs.get(job_id).status == "completed", describe=lambda: client.jobs.get(job_id))
        return client.jobs.get(job_id)

    return completed


def test_each_channel_sends_to_an_address_with_its_own_fields(client, services, completed):
    subscription = new_subscription(f"{services}/push/1")
    sms, app, browser, chat = (
        completed(client.send(message).job_id).payload
        for message in (
            Sms(to=PHONE, text="Grüße", from_="Shop", provider="TWILIO"),
            Push(token="token-1", title="Hi", data={"thread_id": 7}, collapse_key="thread-7"),
            Push(subscription=subscription, body="Hi"),
            Chat(url=f"{services}/chat/room", text="Hi", service="slack"),
        )
    )

    assert (sms["text"], sms["from"], sms["provider"]) == ("Grüße", "Shop", "TWILIO")
    assert (app["data"], app["collapseKey"], browser["body"]) == ({"thread_id": 7}, "thread-7", "Hi")
    assert (chat["text"], chat["service"]) == ("Hi", "slack")


@pytest.mark.parametrize("route", ["batch", "spool"])
def test_a_template_reaches_a_subscriber_on_every_channel(client, person, route, tmp_path, completed):
    client.templates.save("reply", **PARTS)
    fields = {"subscriber": person, "template": "reply", "variables": {"who": "Kim"}}
    messages = [Sms(**fields), Push(**fields), Chat(**fields, service="slack"), Feed(**fields, data={"thread_id": 7})]
    if route == "batch":
        client.send_batch(messages)
    else:
        with Spool(client, tmp_path / "spool", background=False) as spool:
            for message in messages:
                spool.send(message)
            assert spool.flush()

    jobs = [completed(job.id) for job in client.subscribers.jobs(person)]
    assert sorted(job.type for job in jobs if "Kim replied" in job.payload.values()) == sorted(PARTS)
    [item] = client.subscribers.feed(person, read=False)
    assert (item.body, item.data, client.subscribers.unread(person)) == ("Kim replied", {"thread_id": 7}, 1)
    assert [*client.subscribers.feed(person, read=True), *client.subscribers.feed(person, archived=True)] == []


def test_a_template_that_was_read_is_saved_whole(client):
    locales = {"de": {"sms": {"text": "{{ who }} hat geantwortet"}}}
    first = client.templates.save("whole", subject="Hi", text="Hi", locales=locales, **PARTS)

    changed = client.templates.save(client.templates.get("whole"), subject="Hello", chat=None)
    assert changed == replace(first, subject="Hello", chat=None, updated_at=changed.updated_at)
    preview = client.templates.preview("whole", {"who": "Kim"}, locale="de")
    assert (preview.sms["text"], preview.sms["segments"], preview.chat) == ("Kim hat geantwortet", 1, None)

    restored = client.templates.save(next(client.templates.versions("whole")))
    assert {name: getattr(restored, name) for name in PARTS} == PARTS


def test_devices_are_added_listed_and_removed(client, server, person, services):
    subscription = new_subscription(f"{services}/push/2")
    browser = client.devices.add(person, subscription=subscription)
    assert (browser.type, browser.service) == ("WEBPUSH", services)
    assert browser in client.devices.list(person)
    assert [client.devices.remove(person, browser.id), client.devices.remove(person, subscription=subscription)] == [
        True,
        False,
    ]

    headers = {"Authorization": f"Bearer {client.subscribers.token(person, devices=True).token}"}
    urllib3.request("POST", f"{server.url}/api/v1/me/devices", json={"token": "own"}, headers=headers)
    assert client.devices.remove(person, token="own")


def test_a_number_that_replied_stop_is_listed(client):
    entry = client.suppressions.add("+12025550199", "replied_stop", channel="sms")

    assert list(client.suppressions.list(channel="sms", reason="replied_stop")) == [entry]
    assert set(get_args(Reason)) == set(Suppression.Reason.values)


def test_quiet_hours_are_a_reason_to_wait(client, person, wait_until):
    now, hour = datetime.now(UTC).replace(second=0, microsecond=0), timedelta(hours=1)
    quiet = {"from": f"{now - hour:%H:%M}", "to": f"{now + hour:%H:%M}"}
    client.subscribers.change_preferences(person, quiet_hours=quiet)
    job_id = client.send(Sms(subscriber=person, text="Sale", marketing=True)).job_id

    wait_until(lambda: getattr(client.jobs.get(job_id).waiting, "reason", "") == "quiet_hours")
    assert client.jobs.get(job_id).waiting.until == now + hour


@pytest.mark.parametrize(
    ("name", "value"), [("sms_daily_cap", 5), ("sms_countries", ["GB"]), ("feed_retention_days", 7)]
)
def test_a_setting_is_changed_and_restored(client, name, value):
    read, change = getattr(client.account, name), getattr(client.account, f"set_{name}")
    default = read()

    change(value)
    assert read() == value
    change(None)
    assert read() == default


def test_a_spent_sms_cap_holds_nothing_else_in_a_spool(client, tmp_path, receiver, request):
    client.account.set_sms_daily_cap(0)
    request.addfinalizer(lambda: client.account.set_sms_daily_cap(None))
    with Spool(client, tmp_path / "spool", background=False) as spool:
        spool.send(Sms(to=PHONE, text="Hi"))
        spool.send(Webhook(url=receiver.url, payload={}))

        assert spool.flush(timeout=20)
        assert [entry.error.code for entry in spool.refused()] == ["sms_cap_reached"]
    receiver.wait_for()


@pytest.mark.parametrize("kind", [Sms, Push, Chat, Feed])
def test_a_message_needs_someone_to_go_to(kind):
    with pytest.raises(TypeError, match="subscriber"):
        kind(template="reply")
