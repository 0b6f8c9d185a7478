"""A subscriber's devices: keeping them, and reaching each whatever happens to the others."""

import os

import pytest
from django.core.management import call_command

from jobs.models import Content, Recipient
from push.models import Device
from tests.support.client import Api
from tests.support.people import add_subscriber
from tests.support.push import App, Browser, add_device, fcm_error, send_push

pytestmark = [pytest.mark.usefixtures("ada"), pytest.mark.both_setups]


def test_adding_is_idempotent_moves_a_device_and_stops_at_twenty(api, make_api, devices_of):
    add_subscriber(api, "bo")
    add_subscriber(stranger := make_api(), "ada")
    app, browser = App(), Browser("https://push.example/1")
    assert [api.post("/subscribers/ada/devices", app.fields).status_code for _ in range(2)] == [201, 200]
    add_device(api, browser.fields)
    add_device(stranger, browser.fields)

    add_device(api, app.fields, "bo")

    assert (devices_of("ada"), devices_of("bo")) == ([browser.id], [app.id])
    assert api.delete("/subscribers/ada/devices", app.fields).data == {"id": app.id, "deleted": False}
    assert api.delete("/subscribers/ada/devices", {"id": browser.id}).data["deleted"]
    assert api.post("/subscribers/ada/devices", app.fields | browser.fields).status_code == 400
    for _ in range(19):
        add_device(api, App().fields, "bo")
    assert api.post("/subscribers/bo/devices", App().fields).body["code"] == "too_many_devices"
    assert api.post("/subscribers/bo/devices", app.fields).status_code == 200


def test_only_a_token_for_devices_changes_them_and_any_reads_the_key(api, public_key, devices_of):
    def call(method, path, fields=None, *, devices):
        token = api.post("/subscribers/ada/token", {"devices": devices}).data["token"]
        return Api(None).request(method, path, fields, headers={"Authorization": f"Bearer {token}"})

    browser = Browser("https://push.example/1")
    assert call("GET", "/me/push-key", devices=False).data == {"publicKey": public_key}
    for method, after in ("POST", [browser.id]), ("DELETE", []):
        assert call(method, "/me/devices", browser.fields, devices=False).status_code == 403
        call(method, "/me/devices", browser.fields, devices=True)
        assert devices_of("ada") == after


def test_devices_are_encrypted_and_outlast_a_rotation_of_keys(api, settings):
    add_device(api, (app := App()).fields)
    settings.ENCRYPTION_KEYS = [new := os.urandom(32), *settings.ENCRYPTION_KEYS]

    call_command("rotate_keys")

    settings.ENCRYPTION_KEYS = [new]
    device = Device.objects.get()
    assert (device.target.token, app.secret.encode() in bytes(device.sealed_target)) == (app.secret, False)


def test_each_device_gets_it_once_whatever_the_others_meet(api, worker, new_app, new_browser, statuses):
    devices = [new_app(), new_app(), new_browser(), new_browser(), new_browser()]
    devices[1].replies = [fcm_error(503, "Unavailable", "UNAVAILABLE")] * 2
    devices[3].replies = [429, 503, 503, 503]
    devices[4].replies = [400]
    for device in devices:
        add_device(api, device.fields)

    job_id = send_push(api, subscriber="ada")
    worker.drain()

    assert [len(device.received) for device in devices] == [1, 1, 1, 1, 0]
    assert statuses(job_id) == ["completed", "sent", "sent", "sent", "sent", "failed"]


def test_a_device_that_never_confirms_spends_the_attempts_and_a_retry_reaches_only_it(api, worker, new_browser):
    silent, other = new_browser(), new_browser()
    silent.replies = [None] * 3
    for device in silent, other:
        add_device(api, device.fields)
    job_id = send_push(api, subscriber="ada")
    worker.drain()
    assert (api.job(job_id)["status"], silent.replies) == ("failed", [])
    assert api.get("/providers").data["data"][0]["status"] == "ok"

    api.post(f"/notifications/jobs/{job_id}/retry")
    worker.drain()

    assert (api.job(job_id)["status"], len(silent.received), len(other.received)) == ("completed", 1, 1)


def test_a_service_that_hangs_holds_no_other_device_or_push(
    api, worker, new_app, new_browser, make_push_service, public_key, send_batch, wait_until
):
    (stuck := make_push_service()).server.hang()
    app, browser = new_app(), new_browser()
    for device in *(stuck.subscribe(public_key) for _ in range(3)), app:
        add_device(api, device.fields)
    send_push(api, subscriber="ada")
    send_batch(api, [{"type": "push", "title": "Hi", **stuck.subscribe(public_key).fields} for _ in range(20)])
    worker.start()
    stuck.server.wait_for(7)  # Her three at once, and as many others as a new destination gets.
    wait_until(lambda: app.received)

    for device in app, browser:
        api.wait_for(send_push(api, **device.fields), timeout=10)


def test_people_with_a_device_at_a_service_that_hangs_still_get_it_on_their_others(
    api, worker, settings, new_app, new_browser, push_service, send_batch, wait_until
):
    settings.SEND_TIMEOUT_SECONDS = 1.2
    people = {f"user-{number}": (new_app(), new_browser()) for number in range(16)}
    for name, devices in people.items():
        add_subscriber(api, name)
        for device in devices:
            add_device(api, device.fields, name)
    push_service.server.hang()
    jobs = send_batch(api, [{"type": "push", "title": "Hi", "subscriber": name} for name in people])
    worker.start()

    wait_until(lambda: all(app.received for app, _ in people.values()))
    assert len(push_service.requests) < 12  # They did not each wait for it.

    push_service.server.release()
    assert {api.wait_for(job_id)["status"] for job_id in jobs} == {"completed"}
    assert all(len(app.received) == 1 and browser.received for app, browser in people.values())


def test_a_device_that_leaves_while_a_job_waits_does_not_get_it(api, worker, new_app, statuses):
    add_subscriber(api, "bo")
    removed, moved, kept = devices = [new_app() for _ in range(3)]
    for device in devices:
        add_device(api, device.fields)
    job_id = send_push(api, subscriber="ada")

    api.delete("/subscribers/ada/devices", removed.fields)
    add_device(api, moved.fields, "bo")
    worker.drain()

    assert (removed.received, moved.received, len(kept.received)) == ([], [], 1)
    assert statuses(job_id) == ["completed", "suppressed", "suppressed", "sent"]


def test_a_device_that_registers_during_the_send_that_finds_it_dead_stays(api, worker, fcm, new_app, devices_of):
    app = new_app()
    app.dead = True
    add_device(api, app.fields)
    fcm.server.hang()
    send_push(api, subscriber="ada")
    worker.start()
    fcm.server.wait_for(2)

    add_device(api, app.fields)
    fcm.server.release()
    worker.drain()

    assert (devices_of("ada"), api.get("/suppressions?channel=push").data["data"]) == ([app.id], [])


@pytest.mark.parametrize("by", ["subscriber", "token", "endpoint"])
def test_an_erasure_reaches_devices_and_what_was_sent_to_them(api, worker, new_app, new_browser, by):
    app, browser, strangers = new_app(), new_browser(), new_app()
    for device in app, browser:
        add_device(api, device.fields)
        send_push(api, **device.fields)
    kept = send_push(api, **strangers.fields)
    worker.drain()
    if by != "subscriber":
        send_push(api, subscriber="ada")

    if by == "subscriber":
        reply = api.delete("/subscribers/ada")
    else:
        reply = api.post("/erasures", {"channel": "push", "address": (app if by == "token" else browser).secret})

    assert (reply.status_code, Device.objects.count()) == (200, 0), reply
    assert [str(content.job_id) for content in Content.objects.all()] == [kept]
    assert [recipient.key for recipient in Recipient.objects.all()] == [strangers.id]


def test_an_erasure_counts_a_push_once_and_leaves_those_of_a_devices_other_users(api, worker, new_app):
    add_subscriber(api, "bo")
    add_device(api, (shared := new_app()).fields, "bo")
    bos = send_push(api, subscriber="bo")
    worker.drain()
    for device in shared, new_app(), new_app():
        add_device(api, device.fields)
    send_push(api, subscriber="ada")
    worker.drain()

    assert api.delete("/subscribers/ada").data["jobs"] == 1

    assert [str(content.job_id) for content in Content.objects.all()] == [bos]
    assert [str(recipient.job_id) for recipient in Recipient.objects.all()] == [bos]


def test_the_subscribers_page_shows_devices_and_their_pushes(api, worker, pages, tenant, new_app, devices_of):
    path = f"subscribers/{tenant.subscriber_set.get().id}/"
    assert "push" not in pages.get(path).context["outlook"][0].reasons
    blocked, app = new_app(), new_app()
    for device in blocked, app:
        add_device(api, device.fields)
    api.post("/suppressions", {"channel": "push", "address": blocked.secret})
    send_push(api, subscriber="ada", title="<b>By id</b>", data={"order": 17})
    job_id = send_push(api, **app.fields, title="<b>Straight</b>")
    worker.drain()

    page = pages.get(path)

    assert page.context["outlook"][0].reasons["push"] == ""
    assert [(row.badge.text, row.address) for row in page.context["rows"]] == [("sent", "")] * 2
    assert (app.id in page.text, app.secret in page.text) == (True, False)
    assert 'dir="auto">&lt;b&gt;Straight' in pages.get(f"jobs/{job_id}/").text
    pages.post(f"{path}devices/remove/", device=app.id)
    assert devices_of("ada") == [blocked.id]
    assert pages.get(path).context["outlook"][0].reasons["push"] == "the address was blocked by hand"


def test_a_push_to_several_devices_counts_once_among_their_jobs_and_hides_no_older_one(api, worker, new_app):
    for _ in range(3):
        add_device(api, new_app().fields)
    newest_first = [send_push(api, subscriber="ada") for _ in range(3)][::-1]
    worker.drain()

    first = api.get("/subscribers/ada/jobs?limit=2").data

    assert ([job["id"] for job in first["data"]], first["pagination"]["total"]) == (newest_first[:2], 3)
    for query in f"cursor={first['pagination']['nextCursor']}", "page=2":
        assert [job["id"] for job in api.get(f"/subscribers/ada/jobs?limit=2&{query}").data["data"]] == newest_first[2:]
