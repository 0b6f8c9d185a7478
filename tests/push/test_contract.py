"""What holds at both providers, from the API to the device, and what is particular to each."""

import json
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from django.utils import timezone

from push.adapters.webpush import encrypt
from push.targets import Target
from tests.support.contracts import assert_key_is_refused
from tests.support.push import (
    CURVE,
    EVERY_PART,
    WEB_PUSH,
    Browser,
    add_device,
    decode,
    encode,
    fcm_error,
    key_pair,
    send_push,
)
from tests.support.receiver import Reply

DATA = '{"zeta":"a\\u0000b","id":9007199254740993,"price":10.50,"in":{"y":[null,true],"x":"東京"}}'


def send_every_part(api, worker, device):
    expiry = (timezone.now() + timedelta(minutes=10)).isoformat()
    fields = json.dumps(device.fields | EVERY_PART | {"priority": "low", "expiresAt": expiry})
    reply = api.post("/notifications/push", raw=f'{fields[:-1]}, "data": {DATA}}}')
    worker.drain()
    return api.job(reply.data["jobId"])


def test_every_part_reaches_an_app(api, worker, new_app):
    job = send_every_part(api, worker, app := new_app())

    (message,) = app.received
    assert message["notification"] == {"title": EVERY_PART["title"], "body": EVERY_PART["body"]}
    assert message["data"] == {
        "zeta": "a\0b",
        "id": "9007199254740993",
        "price": "10.50",
        "in": '{"y":[null,true],"x":"東京"}',
        "url": EVERY_PART["url"],
    }
    assert 500 < int(message["android"]["ttl"][:-1]) <= 600
    assert (message["android"]["collapse_key"], message["android"]["priority"]) == ("order 17", "NORMAL")
    assert (job["status"], job["payload"]["devices"]) == ("completed", [app.id])


def test_every_part_reaches_a_browser(api, worker, new_browser, push_service):
    job = send_every_part(api, worker, browser := new_browser())

    (text,), headers = browser.received, push_service.requests[0].headers
    assert json.loads(text) == {"id": job["id"], **EVERY_PART, "data": json.loads(DATA)}
    assert DATA in text
    assert 500 < int(headers["TTL"]) <= 600
    assert (headers["Urgency"], len(headers["Topic"])) == ("low", 32)


def test_the_encryption_gives_the_example_of_rfc_8291():
    sender = ec.derive_private_key(int.from_bytes(decode("yfWPiYE-n46HLnH0KqZOF1fJJU3MYrct3AELtAQ-oRw")), CURVE)
    receiver = Target(
        p256dh="BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4",
        auth="BTBZMqHH6r4Tts7J_aSIgg",
    )

    body = encrypt(b"When I grow up, I want to be a watermelon", receiver, sender, decode("DGv6ra1nlYgDCS1FRnbzlw"))

    assert encode(body) == (
        "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS6TlzAC8wEqKK6PBru3"
        "jl7A_yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexSgSxsj_Qulcy4a-fN"
    )


def test_the_largest_push_arrives_and_one_byte_more_is_refused(api, worker, new_device):
    device = new_device()
    reply = api.post("/notifications/push", device.fields | {"title": "Hello", "data": {"x": "x" * 3875}})
    assert (reply.status_code, "3,994 bytes, and Web Push takes at most 3,993" in reply.body["error"]) == (400, True)

    send_push(api, **device.fields, data={"x": "x" * 3874})
    worker.drain()

    assert len(device.received) == 1


def test_a_dead_device_is_removed_until_it_registers_again(api, worker, ada, new_device, statuses, devices_of):
    dead, other = new_device(), new_device()
    dead.dead = True
    for device in dead, other:
        add_device(api, device.fields)
    job_id = send_push(api, subscriber="ada")
    worker.drain()
    straight = send_push(api, **dead.fields)
    worker.drain()

    assert (statuses(job_id), devices_of("ada")) == (["completed", "bounced", "sent"], [other.id])
    assert statuses(straight)[1] == "suppressed"
    assert dead.secret[-40:] not in json.dumps([api.job(job_id), api.job(straight)])

    dead.dead = False
    add_device(api, dead.fields)
    send_push(api, subscriber="ada")
    worker.drain()
    assert (len(dead.received), len(other.received)) == (1, 2)


def test_trouble_is_retried_and_a_refusal_keeps_the_device(api, worker, ada, new_device, statuses, devices_of):
    device = new_device()
    add_device(api, device.fields)
    for replies, status in [
        ([503, 429, 503, 500], "completed"),  # Only the last spends an attempt.
        ([500, 504, None], "failed"),
        ([fcm_error(400, "Invalid", "INVALID_ARGUMENT")], "failed"),
        ([fcm_error(403, "Denied")], "failed"),
    ]:
        device.replies = replies
        job_id = send_push(api, subscriber="ada")
        worker.drain()
        assert (statuses(job_id)[0], device.replies) == (status, [])

    assert (len(device.received), devices_of("ada")) == (1, [device.id])


def test_a_key_file_is_checked_without_a_send_and_its_token_uri_is_not_followed(api, fcm):
    key_file = fcm.provider["serviceAccount"]
    for change in {"client_email": "gone@shop.example"}, {"project_id": "not-ours"}:
        assert_key_is_refused(api, {"type": "FCM", "serviceAccount": key_file | change})
    reply = api.post("/providers", {"type": "FCM", "serviceAccount": key_file | {"project_id": "shop-app/../x"}})
    assert (reply.status_code, "project_id" in reply.body["error"]) == (400, True)

    reply = api.post("/providers", {"type": "FCM", "serviceAccount": "\ufeff" + json.dumps(key_file, indent=2)})

    assert (reply.status_code, b"PRIVATE" in reply.content) == (201, False)
    assert {request.target for request in fcm.google.requests} == {"/token"}
    assert all(request.json()["validate_only"] for request in fcm.requests)


def test_an_access_token_serves_until_it_is_refused(api, worker, fcm, new_app):
    app = new_app()
    for issued in 1, 2:
        send_push(api, **app.fields)
        worker.drain()
        assert len(fcm.google.issued) == len(app.received) == issued
        fcm.google.tokens.clear()


def test_each_device_finds_its_own_project_or_key_pair(api, worker, ada, fcm, new_app, public_key, push_service):
    pair = key_pair()
    api.post("/providers", fcm.account("other-app") | {"name": "other-app"})
    api.post("/providers", WEB_PUSH | pair | {"name": "old-pair"})
    devices = [new_app("other-app") for _ in range(5)] + [push_service.subscribe(pair["publicKey"])]
    down = push_service.subscribe(public_key)
    down.replies = [503]
    for device in *devices, down:
        add_device(api, device.fields)

    job_id = send_push(api, subscriber="ada")
    worker.drain()

    assert [len(device.received) for device in (*devices, down)] == [1] * 7
    assert [log["statusCode"] for log in api.job(job_id)["deliveryLogs"]].count(403) == 6
    assert {provider["status"] for provider in api.get("/providers").data["data"]} == {"ok"}


def test_the_key_pair_changes_only_when_both_halves_are_given(api, pages, public_key):
    def change(fields):
        reply = api.patch("/providers/webpush", fields)
        return reply.data["credentials"]["publicKey"] if reply.status_code == 200 else reply.status_code

    pair = key_pair()
    assert change({"subject": "help@shop.example", "privateKey": None}) == public_key
    pages.post("providers/WEBPUSH/", subject="https://shop.example", privateKey="", publicKey="")
    shown = api.get("/providers").data["data"][0]["credentials"]
    assert shown == {"subject": "https://shop.example", "privateKey": "********", "publicKey": public_key}
    assert public_key in pages.get("providers/").text
    for bad in {"privateKey": pair["privateKey"]}, {"privateKey": ""}, {"subject": "mailto:me@localhost"}:
        assert change(bad) == 400
    assert change(pair) == pair["publicKey"]


def test_an_endpoint_passes_the_guard_and_is_not_redirected(api, worker, settings, ada, new_browser, receiver):
    browser = new_browser()
    add_device(api, browser.fields)
    browser.replies = [Reply(307, {"Location": receiver.url})]
    redirected = send_push(api, subscriber="ada")
    worker.drain()
    own_server = Browser(f"{receiver.url}/push")
    waiting = send_push(api, **own_server.fields)

    settings.ALLOWED_NETWORKS = []
    worker.drain()

    codes = [api.job(job_id)["deliveryLogs"][0]["errorCode"] for job_id in (redirected, waiting)]
    assert (codes, receiver.connections) == (["redirected", "blocked_address"], [])
    for path, more in ("/subscribers/ada/devices", {}), ("/notifications/push", {"title": "Hi"}):
        assert api.post(path, own_server.fields | more).body["code"] == "blocked_address"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"title": "Hi\0"}, "title: must not contain"),
        ({"title": "Hi\r\nTTL: 0"}, "title: must not contain a line break"),
        ({"collapseKey": "東京"}, "collapseKey: must be ASCII"),
        ({"url": "javascript:alert(1)"}, "url: must be"),
        ({"data": [1]}, "data: must be a JSON object"),
        ({"data": {"from": "Kim"}}, "FCM keeps for itself"),
        ({"data": {"x": "\ud800"}}, "surrogate"),
        ({"data": {"url": "/a"}, "url": "/b"}, "cannot have the key url"),
        ({"data": {"x": [""] * 1000}}, "FCM takes at most 4,096"),
        ({"token": "https://push.example/1"}, "as subscription"),
        ({"token": None}, "token: is required"),
        ({"token": None, "subscription": {"endpoint": "https://push.example", "keys": {"p256dh": "é"}}}, "65 bytes"),
    ],
)
def test_bad_input_is_refused_with_its_cause(test_api, fields, cause):
    reply = test_api.post("/notifications/push", {"token": "abc", "title": "Hi"} | fields)

    assert (reply.status_code, cause in reply.body["error"]) == (400, True), reply
