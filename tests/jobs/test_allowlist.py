"""`onlyDeliverTo`: the setting, what matches it, and webhooks. Email has tests of its own."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs import destinations, sandbox
from jobs.allowlist import reroute_waiting_jobs
from jobs.engine.recording import record
from jobs.engine.sending import prepare, send
from jobs.models import CapturedMessage, Job, Window
from notifykit.core.db import batches
from tenants.lifecycle import cached_tenant, platform
from tenants.models import Tenant
from tests.support.turns import take_turn
from webhooks.channel import WebhookChannel

URL = "https://partner.example"


def deliver_only_to(api, entries):
    reply = api.patch("/settings", {"onlyDeliverTo": entries})
    assert reply.status_code == 200, reply
    return reply.data["onlyDeliverTo"]


def host_of(receiver):
    return f"127.0.0.1:{receiver.port}"


def inbox(api):
    return {message["jobId"]: message["payload"] for message in api.get("/inbox").data["data"]}


def claim_all():
    return take_turn(Job.objects.first().lane).claims


def test_null_switches_it_off_and_leaving_it_out_keeps_it(api, make_api):
    usual = api.get("/settings").data
    assert (usual["contentRetentionDays"], usual["onlyDeliverTo"]) == (7, None)
    assert deliver_only_to(api, []) == []
    assert deliver_only_to(api, ["shop.example", "@SHOP.example"]) == ["shop.example"]
    changed = api.patch("/settings", {"contentRetentionDays": 3}).data
    assert changed == usual | {"contentRetentionDays": 3, "onlyDeliverTo": ["shop.example"]}
    assert changed == api.patch("/settings", {}).data
    assert api.patch("/settings", {"onlyDeliverTo": None}).data == usual | {"contentRetentionDays": 3}
    assert make_api(tenant=api.tenant, scope="send").patch("/settings", {"onlyDeliverTo": []}).status_code == 403
    assert make_api(tenant=platform()).patch("/settings", {"onlyDeliverTo": []}).status_code == 403


def test_entries_are_normalized_as_people_type_them(api):
    typed = {
        " Kim <Kim+QA@Example.com> ": "kim+qa@example.com",
        "mailto:lee@example.com": "lee@example.com",
        "zoe@bücher.example": "zoe@xn--bcher-kva.example",
        "@Shop.Example": "shop.example",
        "Bücher.example.": "xn--bcher-kva.example",
        "https://user:pw@Hooks.example/in?a=1,2&b=:80": "hooks.example",
        "hooks.example:443": "hooks.example:443",
        "http://my_app:8080/in": "my_app:8080",
        "app.example/@kim": "app.example",
        "FD00:0::7": "[fd00::7]",
        "[fd00::7]:8080": "[fd00::7]:8080",
    }

    assert deliver_only_to(api, list(typed)) == list(typed.values())
    assert deliver_only_to(api, list(typed.values())) == list(typed.values())


def test_a_bad_entry_is_refused_with_its_cause_and_changes_nothing(api):
    causes = {
        "*.shop.example": "wildcard",
        ".shop.example": "wildcard",
        "*@shop.example": "wildcard",
        "a@shop.example, b@shop.example": "an entry of its own",
        "shop.example;mail.example": "an entry of its own",
        "kim@": "not a valid address",
        "shop..example": "valid host",
        "shop.example:0": "port from 1",
        "ftp://shop.example": "https://",
        "10.0.0.0/8": "network",
        "x" * 2001: "at most 2,000",
        "": "empty",
        7: "string",
        None: "null",
    }
    for entry, cause in causes.items():
        reply = api.patch("/settings", {"contentRetentionDays": 1, "onlyDeliverTo": ["shop.example", entry]})
        [problem] = reply.body["details"]
        assert (problem["field"], cause in problem["message"]) == ("onlyDeliverTo.1", True), (entry, problem)

    assert "must be a list" in api.patch("/settings", {"onlyDeliverTo": "shop.example"}).body["error"]
    assert "at most 200" in api.patch("/settings", {"onlyDeliverTo": ["shop.example"] * 201}).body["error"]
    assert api.get("/settings").data.items() >= {"contentRetentionDays": 7, "onlyDeliverTo": None}.items()


def test_a_host_admits_itself_alone(api):
    admitted = {
        "https://SHOP.example./in": True,
        "https://shop.example:8443": True,
        "https://hooks.example:8443": True,
        "https://bücher.example": True,
        "https://hooks.example": False,
        "https://www.shop.example": False,
        "https://evilshop.example": False,
        "https://shop.example.evil.test": False,
        "https://shop.example@evil.test/shop.example": False,
        "https://mail.example": False,
    }
    deliver_only_to(api, ["shop.example", "hooks.example:8443", "bücher.example", "kim@mail.example"])
    urls = {api.send_webhook(url=url)["jobId"]: url for url in admitted}

    prepared = prepare(claim_all())  # And never sent.

    assert {urls[str(each.claim.job.id)]: not each.parts[0].delivery.captured for each in prepared} == admitted


@pytest.mark.both_setups
def test_webhooks_events_and_status_events_to_other_hosts_are_captured(api, make_api, make_receiver, worker):
    ours, theirs = make_receiver(), make_receiver()
    for receiver in ours, theirs:
        api.post("/endpoints", {"url": receiver.url, "eventTypes": ["order.paid", "job.completed"]})
    sender = make_api(tenant=api.tenant, scope="send")
    waiting = sender.send_webhook(url=theirs.url)["jobId"]
    deliver_only_to(api, [host_of(ours)])
    secret = api.send_webhook(url=theirs.url, sensitive=True)["jobId"]
    listed = api.send_webhook(url=ours.url, payload={})["jobId"]
    api.post("/events", {"type": "order.paid", "data": {}})
    worker.drain()

    job, reports = sender.job(waiting), [each.json().get("data") for each in ours.received]
    assert theirs.received == []
    assert (job["status"], job["captured"], job["events"]) == ("completed", True, [])
    assert [(log["usedProvider"], log["statusCode"]) for log in job["deliveryLogs"]] == [("inbox", None)]
    assert (inbox(api)[waiting]["payload"], inbox(api)[secret]) == ({"event": "order.paid"}, None)
    assert (len(ours.received), len(inbox(api))) == (2 + 5, 3 + 5)  # Five jobs, and a status event for each.
    captured = {report["jobId"]: report["captured"] for report in reports if report}
    assert (captured[waiting], captured[listed]) == (True, False)


@pytest.mark.both_setups
def test_it_is_read_after_the_claim_and_never_from_a_cache(api, receiver):
    job_id = api.send_webhook(url=receiver.url)["jobId"]
    claims = claim_all()
    cached_tenant(api.tenant.id)
    Tenant.objects.update(allowlist=[])  # As another process does, which clears no cache of ours.

    with CaptureQueriesContext(connection) as queries:
        prepared = prepare(claims)
    record([send(each) for each in prepared])

    assert ["jobs_content" in query["sql"] for query in queries if "allowlist" in query["sql"]] == [True]
    assert (receiver.received, api.job(job_id)["captured"]) == ([], True)


def test_an_endpoint_that_moves_off_the_list_as_it_is_sent_gets_nothing(api, make_receiver, simulation, monkeypatch):
    ours, theirs = make_receiver(), make_receiver()
    endpoint = api.post("/endpoints", {"url": ours.url, "eventTypes": ["*"]}).data["id"]
    deliver_only_to(api, [host_of(ours)])
    job_id = api.post(f"/endpoints/{endpoint}/test").data["jobId"]
    usual = WebhookChannel.prepare

    def prepare_after_the_move(*arguments):
        api.patch(f"/endpoints/{endpoint}", {"url": theirs.url})
        return usual(*arguments)

    monkeypatch.setattr(WebhookChannel, "prepare", prepare_after_the_move)
    simulation.run(minutes=5)

    assert (ours.received, theirs.received, api.job(job_id)["captured"]) == ([], [], True)


def test_a_destination_that_is_down_holds_nothing_up_and_is_left_as_it_was(api, receiver, send_batch, simulation):
    receiver.reply_with(400)
    failed = api.send_webhook(url=receiver.url)["jobId"]
    simulation.work()
    receiver.close()
    held = send_batch(api, [{"url": receiver.url}] * 12)
    simulation.run(minutes=10)
    window = Window.objects.filter(key=receiver.url).values("closed", "size", "held_until", "down_since", "last_error")
    before = window.get()
    assert before["closed"]

    deliver_only_to(api, [])
    api.post(f"/notifications/jobs/{failed}/retry")
    new = api.send_webhook(url=receiver.url)["jobId"]
    assert api.job(new)["waiting"]["reason"] == "turn"
    list(reroute_waiting_jobs())
    simulation.work()

    assert {api.job(job_id)["status"] for job_id in (failed, new, *held)} == {"completed"}
    assert (len(inbox(api)), window.get()) == (14, before)


@pytest.mark.both_setups
def test_a_worker_and_not_the_request_frees_a_backlog(api, receiver, worker, monkeypatch, wait_until):
    monkeypatch.setattr(batches, "BATCH_SIZE", 2)
    endpoint = api.post("/endpoints", {"url": receiver.url, "eventTypes": ["*"]}).data["id"]
    for _ in range(5):
        api.post("/events", {"type": "order.paid", "data": {}})
    api.patch(f"/endpoints/{endpoint}", {"enabled": False})
    worker.start()
    wait_until(lambda: Job.objects.filter(state="held").count() == 5)

    with CaptureQueriesContext(connection) as queries:
        deliver_only_to(api, [])

    assert [query["sql"] for query in queries if "jobs_job" in query["sql"]] == []
    wait_until(lambda: len(inbox(api)) == 5 and Tenant.objects.get(id=api.tenant.id).rerouted_up_to is None)


def test_a_job_from_before_the_list_does_not_wait_for_trouble_that_begins_later(api, receiver, simulation):
    job_id = api.send_webhook(url=receiver.url, sendAt=(simulation.time + timedelta(minutes=5)).isoformat())["jobId"]
    deliver_only_to(api, [])
    list(reroute_waiting_jobs())
    destinations.switch_off(api.tenant.id, "webhook", receiver.url)

    simulation.run(minutes=4)
    assert api.job(job_id)["waiting"]["reason"] == "scheduled"
    simulation.run(minutes=2)
    assert api.job(job_id)["captured"]


@pytest.mark.both_setups
def test_a_pause_still_holds_a_job_and_it_leaves_cleanly_once_the_list_is_off(api, receiver, worker):
    deliver_only_to(api, [])
    pause = api.post("/pauses", {"destination": receiver.url}).data["id"]
    job_id = api.send_webhook(url=receiver.url)["jobId"]
    worker.drain()
    assert api.job(job_id)["waiting"]["reason"] == "paused"

    deliver_only_to(api, None)
    api.delete(f"/pauses/{pause}")
    worker.drain()

    job = api.job(job_id)
    assert (job["captured"], job["attempts"], [log["statusCode"] for log in job["deliveryLogs"]]) == (False, 1, [200])


@pytest.mark.both_setups
@pytest.mark.parametrize(("limit", "value", "kept"), [("MAX_BYTES", 50_000, 2), ("MAX_JOBS", 3, 3)])
def test_the_oldest_copies_make_room_and_their_jobs_stay(api, test_api, make_api, monkeypatch, limit, value, kept):
    monkeypatch.setattr(sandbox, limit, value)
    other = make_api()
    for client in api, other:
        deliver_only_to(client, [])

    def deliver(client):
        job = Job.objects.get(id=client.send_webhook(url=URL, payload=["x" * 20_000])["jobId"])
        record([send(each) for each in prepare(take_turn(job.lane).claims)])
        return str(job.id)

    ids = [deliver(client) for client in (other, test_api, *[api] * 5)]

    assert sorted(str(copy.pk) for copy in CapturedMessage.objects.all()) == ids[:2] + ids[-kept:]
    assert api.job(ids[2])["captured"]
