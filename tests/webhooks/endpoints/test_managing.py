from base64 import b64encode

import pytest

from notifykit.core.encryption import rotate
from tests.support.leaks import is_readable_in
from tests.webhooks.verifying import signed_with
from webhooks.endpoints import actions
from webhooks.models import Endpoint, EndpointSecret

USUAL = {"url": "https://partner.example/hooks", "eventTypes": ["*"]}


def test_an_endpoint_shows_its_secret_only_once(api, add):
    created = add("/in", ["order.*"], consumer="shop-17")
    add()

    assert created.pop("secret").startswith("whsec_")
    assert api.get(f"/endpoints/{created['id']}").data == created
    assert api.get("/endpoints?consumer=shop-17").data["data"] == [created]
    assert api.get("/endpoints").data["pagination"]["total"] == 2


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"url": "partner.example"}, "url"),
        ({"eventTypes": []}, "eventTypes"),
        ({"eventTypes": "*"}, "eventTypes"),
        ({"eventTypes": ["order.paid, order.sent"]}, "eventTypes.0"),
        ({"eventTypes": ["a", "order*"]}, "eventTypes.1"),
        ({"eventTypes": [f"e{n}" for n in range(101)]}, "eventTypes"),
        ({"eventTypes": ["job.failed"], "consumer": "shop-17"}, "eventTypes"),
        ({"consumer": "a\u0000"}, "consumer"),
        ({"consumer": " "}, "consumer"),
        ({"secret": "hunter2"}, "secret"),
    ],
)
def test_a_bad_endpoint_is_refused_by_field_and_not_stored(api, fields, field):
    reply = api.post("/endpoints", USUAL | fields)

    assert (reply.status_code, reply.body["details"][0]["field"]) == (400, field)
    assert not Endpoint.objects.exists()


def test_an_endpoint_cannot_point_at_a_network_that_is_not_allowed(api, add, receiver, settings):
    endpoint = add()
    settings.ALLOWED_NETWORKS = []

    assert api.post("/endpoints", USUAL | {"url": receiver.url}).status_code == 400
    assert api.patch(f"/endpoints/{endpoint['id']}", {"url": receiver.url + "/other"}).status_code == 400


@pytest.mark.parametrize("limit", ["MAX_ENDPOINTS", "MAX_PER_CONSUMER", "MAX_FOR_STATUS"])
def test_each_limit_is_stated_when_it_is_reached(api, add, change, monkeypatch, limit):
    monkeypatch.setattr(actions, limit, 2)
    add(types=["job.failed"])
    change(add(types=["job.failed"]), eventTypes=["job.completed"])

    reply = api.post("/endpoints", USUAL | {"eventTypes": ["job.failed"]})

    assert reply.status_code == 400
    assert "at most 2 endpoints" in reply.body["error"].lower()


def test_waiting_events_follow_a_new_url_and_secret(api, add, change, emit, receiver, worker):
    endpoint = add("/old")
    emit()
    change(endpoint, url=receiver.url + "/new")
    secret = api.post(f"/endpoints/{endpoint['id']}/secret").data["secret"]
    worker.drain()
    emit()
    last = api.post(f"/endpoints/{endpoint['id']}/secret", {"immediately": True}).data["secret"]
    worker.drain()

    first, second = receiver.received
    assert first.target == "/new"
    assert signed_with(first, endpoint["secret"], secret)
    assert signed_with(second, last)


def test_a_login_in_the_url_is_sent_but_never_shown(add, change, emit, receiver, worker):
    endpoint = add(url=receiver.url.replace("://", "://ada:p%40ss@") + "/in")
    assert endpoint["url"] == receiver.url + "/in"
    change(endpoint, url=endpoint["url"])
    emit()
    worker.drain()

    assert receiver.received[0].headers["Authorization"] == "Basic " + b64encode(b"ada:p@ss").decode()


@pytest.mark.both_setups
def test_urls_and_secrets_are_encrypted_and_survive_a_change_of_key(api, add, emit, receiver, worker, settings):
    endpoint = add("/a-token-in-the-path")
    [job_id] = emit()
    stored = bytes(Endpoint.objects.get().sealed_url) + bytes(EndpointSecret.objects.get().sealed)
    assert not is_readable_in(stored, "a-token-in-the-path")
    assert not is_readable_in(stored, endpoint["secret"])
    assert "a-token-in-the-path" not in str(api.job(job_id))

    new_key = bytes(range(32))
    settings.ENCRYPTION_KEYS = [new_key, *settings.ENCRYPTION_KEYS]
    rotate()
    settings.ENCRYPTION_KEYS = [new_key]
    worker.drain()

    assert receiver.received[0].target == "/a-token-in-the-path"
    assert signed_with(receiver.received[0], endpoint["secret"])


def test_a_test_event_goes_to_that_endpoint_alone(api, add, receiver, worker):
    endpoint = add("/one", ["order.paid"], consumer="shop-17")
    add("/other")

    job_id = api.post(f"/endpoints/{endpoint['id']}/test").data["jobId"]
    worker.drain()

    [request] = receiver.received
    assert (request.target, request.json()["type"], request.headers["webhook-id"]) == ("/one", "endpoint.test", job_id)


@pytest.mark.both_setups
def test_a_replay_takes_only_that_endpoints_failures_since_the_time(api, add, emit, receiver, worker, settings):
    settings.HOLD_HOURS = 0  # So that the first refusal is the last.
    endpoint, _ = add("/one"), add("/other")
    receiver.reply_with(400)
    emit()
    worker.drain()
    since = api.get("/ping").body["timestamp"]
    wanted, _ = emit()
    worker.drain()
    receiver.reply_with(200)

    assert api.post(f"/endpoints/{endpoint['id']}/replay", {"since": since}).data == {"count": 1}
    worker.drain()

    assert [request.headers["webhook-id"] for request in receiver.received[4:]] == [wanted]


@pytest.mark.both_setups
def test_deleting_an_endpoint_fails_its_waiting_jobs_for_good(api, add, change, emit, receiver, worker):
    endpoint, _ = add("/deleted"), add("/kept")
    change(endpoint, enabled=False)
    job_ids = [emit(orderingKey="order-1")[0] for _ in range(3)]

    assert api.delete(f"/endpoints/{endpoint['id']}").status_code == 200
    assert [api.job(job_id)["errorCode"] for job_id in job_ids] == ["endpoint_deleted"] * 3
    api.post(f"/notifications/jobs/{job_ids[0]}/retry")
    worker.drain()

    assert api.job(job_ids[0])["errorCode"] == "endpoint_deleted"
    assert [request.target for request in receiver.received] == ["/kept"] * 3
    assert api.get(f"/endpoints/{endpoint['id']}").status_code == 404


@pytest.mark.parametrize("call", ["GET ", "PATCH ", "DELETE ", "POST /secret", "POST /test", "POST /replay"])
def test_an_endpoint_is_closed_to_other_tenants_and_to_keys_that_only_send(make_api, tenant, add, call):
    method, rest = call.split(" ")
    path = f"/endpoints/{add()['id']}{rest}"

    assert make_api().request(method, path).status_code == 404
    assert make_api(tenant=tenant, scope="send").request(method, path).status_code == 403
