import pytest
from django.db import DataError

from feed import items
from feed.channel import FeedChannel
from feed.models import Item
from jobs.models import Job
from notifykit.core.db.sql import insert
from notifykit.core.db.threads import run_once
from recipients.subscribers.erasing import erase_person, erasure_run
from tests.support.feeds import Reader, post
from tests.support.people import add_subscriber, add_topic, choose, put

DATA = '{"zeta":1,"id":9007199254740993,"price":10.50,"note":"a\\u0000b \\ud800 東京"}'


@pytest.mark.both_setups
def test_an_item_arrives_once_and_as_it_was_written(api, ada, worker):
    raw = f'{{"subscriber":"ada","title":"Grüße 🚚","body":"<b>\\nBye","url":"/orders/1","data":{DATA}}}'
    replies = [api.post("/notifications/feed", raw=raw, headers={"Idempotency-Key": "once"}) for _ in range(2)]
    worker.drain()

    [job_id] = {reply.data["jobId"] for reply in replies}
    [item] = ada.items()
    assert list(item) == ["id", "title", "body", "url", "data", "read", "createdAt"]
    assert (item["id"], item["title"], item["body"], item["url"]) == (job_id, "Grüße 🚚", "<b>\nBye", "/orders/1")
    assert DATA in ada.get("/me/feed").content.decode()
    job = api.job(job_id)
    assert (job["status"], [each["status"] for each in job["recipients"]]) == ("completed", ["delivered"])
    assert b"orders" not in bytes(Item.objects.get().sealed_content)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("subscriber", "nobody"),
        ("subscriber", None),
        ("title", None),
        ("title", "Hi\r\nthere"),
        ("body", "a\x00b"),
        ("url", "javascript:alert(1)"),
        ("data", "text"),
        ("data", ["x" * 20_000]),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_input_is_refused_by_name(api, ada, field, value):
    reply = api.post("/notifications/feed", {"subscriber": "ada", "title": "Hi", field: value})

    assert reply.status_code in (400, 413)
    assert reply.body["error"].startswith(field)


def test_a_template_is_filled_in_and_shown_as_text(api, ada, pages, worker):
    put(api, "/templates/reply", {"feed": {"title": "{{ who }} replied to {{ subscriber.id }}"}})
    job_id = post(api, template="reply", variables={"who": "<i>Kim"}, data={"thread": 7})
    worker.drain()

    assert ada.titles() == ["<i>Kim replied to ada"]
    assert 'dir="auto">&lt;i&gt;Kim replied to ada' in pages.get(f"jobs/{job_id}/").content.decode()


def test_a_no_and_a_suppression_stop_an_item_but_quiet_hours_do_not(api, ada, worker):
    add_subscriber(api, "Bob")
    add_topic(api, "comments")
    add_topic(api, "news")
    choose(api, topics={"comments": {"feed": False}}, quietHours={"from": "00:00", "to": "23:59"})
    assert api.post("/suppressions", {"channel": "feed", "address": "Bob"}).status_code == 201
    stopped = [post(api, topic="comments"), post(api, "Bob")]
    post(api, title="News", topic="news")
    worker.drain()

    assert [api.job(job_id)["errorCode"] for job_id in stopped] == ["suppressed"] * 2
    assert (ada.titles(), Reader(api, "Bob").titles()) == (["News"], [])
    assert api.get("/suppressions?channel=feed&q=Bo").data["pagination"]["total"] == 1


@pytest.mark.parametrize("what", ["channel", "destination"])
def test_a_pause_holds_items(api, ada, worker, what):
    pause = api.post("/pauses", {what: "feed"}).data
    job_id = post(api, priority="low")
    assert api.job(job_id)["waiting"]["reason"] == "paused"

    api.delete(f"/pauses/{pause['id']}")
    worker.drain()
    assert ada.titles() == ["Hi"]


@pytest.mark.both_setups
def test_a_job_whose_item_cannot_be_stored_is_tried_again(api, ada, worker, monkeypatch):
    faults = iter([DataError("A fault that is no outage")])

    def insert_and_fail_once(rows):
        insert(rows)
        if fault := next(faults, None):
            raise fault

    monkeypatch.setattr(items, "insert", insert_and_fail_once)
    job_id = post(api)
    worker.drain()

    job = Job.objects.get(id=job_id)
    assert (job.state, [log.error_code for log in job.logs.all()]) == ("completed", ["internal_error", ""])
    assert (ada.titles(), ada.get("/me/feed").data["unread"]) == (["Hi"], 1)


@pytest.mark.both_setups
@pytest.mark.parametrize(("erased", "code"), [("ada@example.com", "suppressed"), ("kim@example.com", "erased")])
def test_an_erasure_in_mid_send_leaves_no_item(api, ada, worker, monkeypatch, erased, code):
    deliver = FeedChannel.deliver

    def erase_and_deliver(channel, parcel):
        run_once(lambda: list(erase_person(erasure_run(api.tenant, "email", erased))))
        return deliver(channel, parcel)

    monkeypatch.setattr(FeedChannel, "deliver", erase_and_deliver)
    job_id = post(api, title="kim@example.com replied")
    worker.drain()

    job = api.job(job_id)
    assert (job["status"], job["errorCode"], Item.objects.count()) == ("failed", code, 0)


def test_a_test_keys_items_go_only_to_the_inbox(api, test_api, ada, worker):
    post(test_api, title="Test")
    roles = {role: post(test_api, f"{role}@notifykit.test") for role in ("fail", "retry", "outage", "read")}
    worker.drain()

    jobs = {role: test_api.job(job_id) for role, job_id in roles.items()}
    assert [job["status"] for job in jobs.values()] == ["failed", "completed", "failed", "completed"]
    assert jobs["retry"]["attempts"] == 2
    assert [event["type"] for event in jobs["read"]["events"]] == ["delivered", "read"]
    assert "Test" in [message["payload"]["title"] for message in api.get("/inbox").data["data"]]
    assert not Item.objects.exists()
    assert api.post("/notifications/feed", {"subscriber": "read@notifykit.test", "title": "Hi"}).status_code == 400


def test_only_deliver_to_reaches_those_whose_email_or_phone_is_listed(api, ada, worker):
    add_subscriber(api, "bob", email="bob@staff.example")
    add_subscriber(api, "cy", phone="+447410000003")
    listed = api.patch("/settings", {"onlyDeliverTo": ["Staff.Example", "+447410000003", "ada"]}).data["onlyDeliverTo"]
    jobs = [post(api, name) for name in ("ada", "bob", "cy")]
    worker.drain()

    assert listed[0] == "staff.example"
    assert [api.job(job_id)["captured"] for job_id in jobs] == [True, False, False]
    assert [len(Reader(api, name).items()) for name in ("ada", "bob", "cy")] == [0, 1, 1]


def test_only_its_subscriber_is_shown_a_sensitive_item(api, ada, fill):
    [plain], [secret] = fill("Plain"), fill("Code 4711", sensitive=True)

    assert ada.titles() == ["Code 4711", "Plain"]
    listed = api.get("/subscribers/ada/feed").data["data"]
    assert [(item["id"], item["title"]) for item in listed] == [(secret, None), (plain, "Plain")]
    assert api.job(secret)["payload"] is None


def test_the_free_plan_has_the_feed_within_its_quota(make_api, send_batch, worker):
    api = make_api(plan="free")
    add_subscriber(api)
    send_batch(api, [{"type": "feed", "subscriber": "ada", "title": "Hi"}] * 100)
    refused = api.post("/notifications/feed", {"subscriber": "ada", "title": "Hi"})
    worker.drain()

    assert (refused.body["code"], Reader(api).get("/me/feed").data["unread"]) == ("quota_exceeded", 100)


def test_a_search_finds_jobs_by_the_subscribers_id_in_its_own_case(api, ada):
    add_subscriber(api, "Ada")
    jobs = {name: post(api, name) for name in ("ada", "Ada")}

    for name, job_id in jobs.items():
        assert [job["id"] for job in api.get(f"/notifications/jobs?recipient={name}").data["data"]] == [job_id]
