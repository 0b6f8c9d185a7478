from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from jobs.models import Job
from tenants.models import Usage
from tests.webhooks.verifying import signed_with

pytestmark = pytest.mark.both_setups


def test_an_event_reaches_only_matching_endpoints_of_its_consumer(add, emit, make_api, receiver, worker):
    add("/all", consumer="a")
    add("/orders", ["order.*", "*.paid"], consumer="a")
    add("/exact", ["order.item.paid"], consumer="a")
    add("/near", ["order", "orders.*", "Order.*", "order.item"], consumer="a")
    add("/other-consumer", consumer="A")
    add("/no-consumer")
    add("/other-tenant", client=make_api(), consumer="a")

    emit("order.item.paid", consumer="a")
    emit("user.joined")
    assert emit(consumer="nobody") == []
    worker.drain()

    assert sorted((request.target, request.json()["type"]) for request in receiver.received) == [
        ("/all", "order.item.paid"),
        ("/exact", "order.item.paid"),
        ("/no-consumer", "user.joined"),
        ("/orders", "order.item.paid"),
    ]


def test_data_arrives_byte_for_byte_on_each_attempt(api, add, receiver, worker, settings):
    settings.RETRY_BASE_SECONDS = 0.01
    add()
    receiver.reply_with(503, 200)
    data = r'{"zeta":1,"id":9007199254740993,"price":10.50,"note":"a\u0000b Grüße 🚚"}'

    [job] = api.post("/events", raw=f'{{"data": {data}, "type": "order.paid"}}').data["jobs"]
    worker.drain()

    time = receiver.received[0].json()["timestamp"]
    body = f'{{"type":"order.paid","timestamp":"{time}","data":{data}}}'.encode()
    assert [request.body for request in receiver.received] == [body, body]
    assert api.job(job["jobId"])["maxAttempts"] == 10


def test_each_endpoint_is_signed_with_its_own_secret_alone(api, tenant, add, emit, receiver, worker):
    brought = "whsec_" + "ab" * 32
    secrets = {"/a": add("/a")["secret"], "/b": brought, "/plain": tenant.signing_secret}
    add("/b", secret=brought)
    emit()
    api.send_webhook(url=receiver.url + "/plain")
    worker.drain()

    assert [signed_with(request, secrets[request.target]) for request in receiver.received] == [True] * 3


@pytest.mark.parametrize(
    "fields", [{"type": "order.*"}, {"type": "job.completed"}, {"type": "Email.Bounced"}, {"data": "x"}, {"data": None}]
)
def test_a_bad_or_forged_event_is_refused(api, add, fields):
    add(types=["*", "job.completed"])

    reply = api.post("/events", {"type": "order.paid", "data": {}} | fields)

    assert (reply.status_code, reply.body["details"][0]["field"]) == (400, *fields)
    assert not Job.objects.exists()


def test_simultaneous_repeats_fan_out_once(api, add):
    add(), add()

    def post(_):
        try:
            return api.post("/events", {"type": "a", "data": {}}, headers={"Idempotency-Key": "once"}).data["jobs"]
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(post, range(8)))

    assert replies == [replies[0]] * 8
    assert Job.objects.count() == 2


def test_an_event_takes_quota_for_all_its_jobs_or_none_and_is_one_request(make_api, add, emit):
    owner = make_api(plan="free")
    api = make_api(tenant=owner.tenant, scope="send")
    for _ in range(6):
        add(client=owner)
    Usage.objects.update(used=90)

    assert len(emit(client=api)) == 6
    assert api.post("/events", {"type": "a", "data": {}}).body["code"] == "quota_exceeded"
    assert (Job.objects.count(), owner.get("/usage").data["used"]) == (6, 96)
    assert [api.post("/events", {"type": "a", "data": {}}).status_code for _ in range(4)] == [403, 403, 403, 429]


def test_a_test_keys_event_reaches_only_the_inbox(test_api, add, change, emit, receiver, worker):
    endpoint = add()
    change(add(), enabled=False)
    emit(client=test_api, data={"order": 7})
    worker.drain()

    _, message = sorted(test_api.get("/inbox").data["data"], key=lambda one: one["jobId"], reverse=True)
    assert (message["payload"]["url"], message["payload"]["payload"]["data"]) == (endpoint["destination"], {"order": 7})
    assert receiver.received == []


def test_an_ordering_key_holds_per_endpoint_and_apart_from_plain_jobs(api, add, change, emit, receiver, worker):
    stuck, _ = add("/stuck"), add("/free")
    change(stuck, enabled=False)
    key = "k" * 255
    jobs = [emit(data=[number], orderingKey=key) for number in range(5)]
    plain = api.send_webhook(url=receiver.url + "/plain", orderingKey=key)["jobId"]
    worker.start()

    api.wait_for(plain)
    assert api.wait_for(jobs[-1][1])["orderingKey"] == key
    change(stuck, enabled=True)
    worker.drain()

    for path in "/stuck", "/free":
        assert [request.json()["data"][0] for request in receiver.received if request.target == path] == [0, 1, 2, 3, 4]
