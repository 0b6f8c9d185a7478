"""What a receiver is sent."""

import pytest

from tests.webhooks.verifying import signed_with

pytestmark = pytest.mark.both_setups


@pytest.mark.parametrize(
    "payload",
    [
        '{"zeta":1,"b":{"y":2,"x":3},"id":9007199254740993,"price":10.50}',
        r'{"note":"a\u0000b","half":"\ud800"}',
        '{"text":"Grüße 🚚 東京"}',
        "[]",
    ],
)
def test_every_attempt_carries_the_payload_as_written_and_signed(api, tenant, receiver, worker, payload):
    receiver.reply_with(503, 200)

    job_id = api.post("/notifications/webhook", raw=f'{{"url":"{receiver.url}","payload": {payload} }}').data["jobId"]
    worker.drain()

    assert [request.body for request in receiver.received] == [payload.encode()] * 2
    for request in receiver.received:
        assert signed_with(request, tenant.signing_secret)
        assert request.headers["webhook-id"] == job_id
        assert request.headers["Content-Type"] == "application/json"
    assert payload.encode() in api.get(f"/notifications/jobs/{job_id}").content


def test_the_path_and_query_arrive_as_written(api, receiver, worker):
    unchanged = ["/in/a%20b?sp=%2Frun%2Fnow&sig=x%2By%3D&k=2&k=1", "//a/../b/./%7e%2f?", "/100%?a[]={b}|c"]
    encoded = {"": "/", "?a=1": "/?a=1", "/a b/東?q=ü#part": "/a%20b/%E6%9D%B1?q=%C3%BC"}

    for path in [*unchanged, *encoded]:
        api.send_webhook(url=receiver.url + path)
    worker.drain()

    assert sorted(request.target for request in receiver.received) == sorted([*unchanged, *encoded.values()])


@pytest.mark.parametrize(
    ("method", "payload", "body"), [("put", [1], b"[1]"), ("GET", [1], b"[1]"), ("GET", None, b"")]
)
def test_with_any_method_what_is_signed_is_what_is_sent(api, tenant, receiver, worker, method, payload, body):
    api.send_webhook(url=receiver.url, method=method, payload=payload)
    worker.drain()

    [request] = receiver.received
    assert (request.method, request.body) == (method.upper(), body)
    assert signed_with(request, tenant.signing_secret)


def test_headers_arrive_in_place_of_ours_and_are_shown_masked(api, receiver, worker):
    headers = {"content-type": "application/cloudevents+json", "USER-AGENT": "Shop", "X-Token": "hunter2"}

    job_id = api.send_webhook(url=receiver.url, headers=headers | {"X-Absent": None})["jobId"]
    worker.drain()

    assert [receiver.received[0].headers.get_all(name) for name in headers] == [[value] for value in headers.values()]
    assert api.job(job_id)["payload"]["headers"] == dict.fromkeys(headers, "********")


def test_a_login_in_the_url_becomes_a_secret_header_of_that_job_alone(api, receiver, worker):
    job_id = api.send_webhook(url=receiver.url.replace("//", "//ada:p%40ss@") + "/in")["jobId"]
    api.send_webhook(url=receiver.url + "/open")
    worker.drain()

    logins = {request.target: request.headers["Authorization"] for request in receiver.received}
    assert logins == {"/in": "Basic YWRhOnBAc3M=", "/open": None}
    assert api.job(job_id)["payload"]["url"] == receiver.url + "/in"


def test_a_test_keys_webhook_never_leaves(test_api, receiver, worker):
    job_id = test_api.send_webhook(url=receiver.url)["jobId"]
    worker.drain()

    assert test_api.job(job_id)["status"] == "completed"
    assert receiver.connections == []


def test_its_owner_is_shown_the_whole_url_in_the_job_and_in_the_inbox(api, test_api, receiver, worker):
    url = f"{receiver.url}/services/T0/B0/東京?key=a%2Bb"

    job_id = api.send_webhook(url=url)["jobId"]
    test_api.send_webhook(url=url)
    worker.drain()

    assert api.job(job_id)["payload"]["url"] == test_api.get("/inbox").data["data"][0]["payload"]["url"] == url
