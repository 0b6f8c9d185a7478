from datetime import UTC, datetime, timedelta

import pytest
from django.core.mail import EmailMessage, get_connection

from notifykit_client import ApiError, Email, NotifyKit, Spool

pytestmark = pytest.mark.only_on("embedded")


@pytest.fixture
def account(server):
    return server.create_tenant().tenant


def test_a_subscriber_is_saved_changed_and_found(live):
    live.subscribers.save("user 42?", email="ada@example.com", name="Ada", time_zone="Europe/Zurich", data={"a_b": 1})

    changed = live.subscribers.change("user 42?", name=None, data={"plan": "pro"})

    assert (changed.name, changed.time_zone, changed.data) == (None, "Europe/Zurich", {"a_b": 1, "plan": "pro"})
    assert list(live.subscribers.list(q="ada@")) == [live.subscribers.get("user 42?")] == [changed]
    assert live.subscribers.change("user 42?", data=None).data == {}
    assert live.subscribers.save("user 42?").email is None


def test_more_than_a_batch_are_saved_and_put_in_a_list(live):
    ids = [f"user-{number}" for number in range(1001)]
    live.subscribers.save("user-0", name="Ada")

    saved = live.subscribers.save_many({"id": each, "time_zone": "UTC", "name": None} for each in ids)
    live.lists.save("news")

    assert (saved.created, saved.updated, live.subscribers.get("user-0").name) == (1000, 1, None)
    assert (live.lists.add_members("news", ids), live.lists.remove_members("news", ids[150:])) == (1001, 851)
    assert sorted(member.id for member in live.lists.members("news")) == sorted(ids[:150])
    assert (live.lists.save("news", name="News").name, live.lists.get("news").size) == ("News", 150)
    with pytest.raises(TypeError, match="not one string"):
        live.lists.add_members("news", "user-0")
    live.lists.delete("news")
    assert list(live.lists.list()) == []


def test_topics_and_preferences(live):
    topic = live.topics.save("new_comments", default="off", locales={"de": {"name": "Kommentare"}})
    live.subscribers.save("ada", email="ada@example.com")
    night = {"from": "22:00", "to": "07:00"}

    chosen = live.subscribers.change_preferences("ada", topics={"new_comments": {"email": True}}, quiet_hours=night)

    assert (chosen.topics, chosen.quiet_hours) == ({"new_comments": {"email": True}}, night)
    assert live.subscribers.change_preferences("ada", quiet_hours=None).quiet_hours is None
    assert live.suppressions.add("ada@example.com", topic="new_comments").topic == "new_comments"
    assert live.subscribers.preferences("ada").topics == {"new_comments": {"email": False}}
    latest = next(live.subscribers.changes("ada"))
    assert (latest.topic, latest.value, latest.source) == ("new_comments", "off", "api")
    assert live.suppressions.remove("ada@example.com", topic="new_comments") == ()
    assert list(live.topics.list()) == [live.topics.get("new_comments")] == [topic]
    live.topics.delete("new_comments")
    assert list(live.topics.list()) == []


def test_an_email_goes_to_a_subscriber_directly_by_the_spool_and_from_django(server, account, live, sandbox, tmp_path):
    live.topics.save("comments")
    live.subscribers.save("ada", email="ada@example.com")
    # Scheduled, because a test key reads a job's content only until it completes.
    fields = {"subscriber": "ada", "topic": "comments", "send_at": datetime.now(UTC) + timedelta(hours=1)}
    email = Email(subject="Hi", text="Hi", **fields)
    backend = get_connection("notifykit_client.django.EmailBackend", url=server.url, api_key=account["testApiKey"])
    message = EmailMessage("Hi", "Hi", "shop@example.com", ["old@example.com"], connection=backend)
    message.notifykit = fields

    sandbox.send(email)
    with Spool(NotifyKit(server.url, account["testApiKey"]), tmp_path / "spool", background=False) as spool:
        spool.send(email)
        assert spool.flush()
    message.send()

    payloads = [sandbox.jobs.get(job.id).payload for job in sandbox.jobs.list()]
    sent = [(payload["to"], payload["subscriber"], payload["topic"]) for payload in payloads]
    assert sent == [("ada@example.com", "ada", "comments")] * 3
    message.to.append("kim@example.com")
    with pytest.raises(ValueError, match="one address"):
        message.send()
    with pytest.raises(ApiError, match="no subscriber"):
        sandbox.send(Email(subscriber="nobody", subject="Hi", text="Hi"))
    with pytest.raises(TypeError, match="to or subscriber"):
        Email(subject="Hi", text="Hi")
