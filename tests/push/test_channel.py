"""What push has because it is a channel."""

from datetime import timedelta

from django.utils import timezone

from jobs.models import Content, Job
from jobs.monitoring.counters import fold_tallies
from tests.ops.monitoring.test_metrics import scrape  # noqa: F401
from tests.support.people import add_subscriber, add_topic, choose, put
from tests.support.push import App, add_device, send_push


def test_a_batch_is_sent_once_with_its_priorities_and_found_by_device(api, worker, new_app, send_batch):
    app, other = new_app(), new_app()
    items = [
        {"type": "push", "title": "Hi", "idempotencyKey": "a", "priority": "low", **app.fields},
        {"type": "push", "title": "Hi", "idempotencyKey": "b", "priority": "critical", **other.fields},
    ]
    ids = send_batch(api, items)
    assert send_batch(api, items) == ids
    worker.drain()

    assert [each["android"]["priority"] for each in app.received + other.received] == ["NORMAL", "HIGH"]
    for text in app.secret, app.id:
        assert [job["id"] for job in api.get(f"/notifications/jobs?recipient={text}").data["data"]] == ids[:1]


def test_a_pause_holds_the_channel_or_one_destination(api, worker, ada, new_app, new_browser, push_service):
    app, browser = new_app(), new_browser()
    for device in app, browser:
        add_device(api, device.fields)
    targets = app.fields, browser.fields, {"subscriber": "ada"}
    jobs = [send_push(api, **target) for target in targets]
    destinations = [api.job(job_id)["destination"] for job_id in jobs]
    assert destinations == ["providers", push_service.url, f"{push_service.url}+providers"]
    pauses = [api.post("/pauses", {"destination": each}).data["id"] for each in destinations]
    worker.start()

    for done, (pause, job_id) in enumerate(zip(pauses, jobs, strict=True)):
        assert Job.objects.filter(started_at__isnull=False).count() == done
        api.delete(f"/pauses/{pause}")
        api.wait_for(job_id)


def test_a_template_fills_it_and_a_sensitive_one_is_erased(api, worker, ada, new_app):
    add_device(api, (app := new_app()).fields)
    put(api, "/templates/code", {"push": {"title": "Your code", "body": "{{ code }}", "url": "/in"}})

    send_push(api, subscriber="ada", template="code", variables={"code": "4711"}, sensitive=True)
    worker.drain()

    assert [(each["notification"]["body"], each["data"]) for each in app.received] == [("4711", {"url": "/in"})]
    assert not Content.objects.exists()


def test_choices_and_quiet_hours_bind_a_push_straight_to_their_device(api, worker, ada, new_app, statuses):
    add_device(api, (app := new_app()).fields)
    for topic in "sales", "comments":
        add_topic(api, topic)
    start, end = (f"{timezone.now() + timedelta(hours=hours):%H:%M}" for hours in (-2, 2))
    add_subscriber(api, "ada", timeZone="UTC")
    choose(api, topics={"sales": {"push": False}}, quietHours={"from": start, "to": end})

    jobs = [send_push(api, **app.fields, **more) for more in ({"topic": "sales"}, {"topic": "comments"}, {})]
    worker.drain()

    assert [statuses(job_id)[1] for job_id in jobs] == ["suppressed", "pending", "sent"]
    assert len(app.received) == 1

    choose(api, quietHours=None)
    worker.drain()

    assert (statuses(jobs[1]), len(app.received)) == (["completed", "sent"], 2)


def test_a_hold_for_quiet_hours_is_not_measured_as_a_slow_delivery(api, worker, ada, new_app, scrape):  # noqa: F811
    add_device(api, new_app().fields)
    add_topic(api, "comments")
    start, end = (f"{timezone.now() + timedelta(hours=hours):%H:%M}" for hours in (-2, 2))
    choose(api, quietHours={"from": start, "to": end})
    job_id = send_push(api, subscriber="ada", topic="comments")
    worker.drain()
    assert api.job(job_id)["sendAt"] == api.job(job_id)["waiting"]["until"]
    Job.objects.update(created_at=timezone.now() - timedelta(hours=1))

    choose(api, quietHours=None)
    worker.drain()
    fold_tallies()

    metric = scrape()
    assert metric("delivery_seconds_count", channel="push", priority="normal") == 1
    assert metric("delivery_seconds_sum", channel="push", priority="normal") < 3600


def test_a_dead_device_is_reported_to_an_endpoint(api, worker, new_app, receiver):
    api.post("/endpoints", {"url": receiver.url, "eventTypes": ["push.bounced"]})
    (app := new_app()).dead = True

    send_push(api, **app.fields)
    worker.drain()

    (event,) = receiver.wait_for()
    assert (event.json()["type"], app.id.encode() in event.body) == ("push.bounced", True)


def test_only_the_devices_of_listed_people_are_reached(api, worker, ada, new_app, statuses):
    add_subscriber(api, "bo", phone="+447400123457")
    add_subscriber(api, "cy", phone="+44 7400 123456")
    adas, bos, cys, listed, unknown = devices = [new_app() for _ in range(5)]
    add_device(api, cys.fields, "cy")
    add_device(api, adas.fields)
    add_device(api, bos.fields, "bo")
    entries = ["ada@example.com", "+447400123456", listed.secret, "a-container-with-a-long-name:8080"]
    assert set(api.patch("/settings", {"onlyDeliverTo": entries}).data["onlyDeliverTo"]) - set(entries) == {listed.id}

    targets = {"subscriber": "ada"}, {"subscriber": "bo"}, {"subscriber": "cy"}, listed.fields, unknown.fields
    jobs = [send_push(api, **target) for target in targets]
    worker.drain()

    assert [statuses(job_id)[1] for job_id in jobs] == ["sent", "captured", "sent", "sent", "captured"]
    assert [len(device.received) for device in devices] == [1, 0, 1, 1, 0]


def test_a_test_key_needs_no_provider_and_has_tokens_for_trouble(test_api, worker, statuses):
    tokens = "anything", "test-retry", "test-dead", "test-fail", "test-outage"
    jobs = [send_push(test_api, token=token) for token in tokens]
    worker.drain()

    assert [statuses(job_id, test_api)[1] for job_id in jobs] == ["sent", "sent", "bounced", "failed", "failed"]
    assert [message["payload"]["title"] for message in test_api.get("/inbox").data["data"]] == ["Hello"] * 2


def test_a_push_with_nowhere_to_go_is_refused(api, make_api, ada, public_key):
    for sender, target, code in [
        (api, {"subscriber": "ada"}, "no_address"),
        (api, App().fields, "no_provider"),
        (make_api(plan="free"), App().fields, "not_in_plan"),
    ]:
        assert sender.post("/notifications/push", {"title": "Hi", **target}).body["code"] == code


def test_pushes_are_counted_in_the_metrics(api, worker, new_app, scrape):  # noqa: F811
    send_push(api, **new_app().fields)
    worker.drain()
    fold_tallies()

    assert scrape()("jobs_completed_total", channel="push") == 1
