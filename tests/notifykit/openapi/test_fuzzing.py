"""Schemathesis makes requests from the document, good and bad, and holds each reply to it. No worker runs."""

import re
import socket

import pytest
import schemathesis
from django.core.wsgi import get_wsgi_application
from django.utils import timezone
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from feed.items import add_items
from feed.message import Post
from jobs.models import CapturedMessage, Content, Job, State
from notifykit.core.api.openapi_generator import build_document
from recipients.models import Subscriber
from tests.support.people import add_list, add_subscriber, add_topic, choose
from tests.support.push import WEB_PUSH, Browser, add_device
from tests.support.workflows import GATHER, add_templates, add_workflow, trigger
from workflows.models import Run
from workflows.runner import take_round

pytestmark = pytest.mark.only_on("production")  # PostgreSQL refuses more than SQLite does.

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
SEEDED = settings(
    max_examples=10,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
SIGNED = {"receiveProviderEvents", "receivePaymentEvent"}  # A made-up post has no signature, so it never succeeds.


def closed(node):
    """The document lets replies gain fields. Here, one that it does not name is a failure."""
    if isinstance(node, dict):
        shut = {"additionalProperties": False} if node.get("type") == "object" and "properties" in node else {}
        return shut | {name: closed(value) for name, value in node.items()}
    return list(map(closed, node)) if isinstance(node, list) else node


DOCUMENT = closed(build_document())
CALLS = {
    call["operationId"]: (path, method) for path, calls in DOCUMENT["paths"].items() for method, call in calls.items()
}


@pytest.fixture(scope="module")
def schema():
    schema = schemathesis.openapi.from_dict(DOCUMENT)
    schema.app = get_wsgi_application()
    return schema


@pytest.fixture
def real_ids(no_way_out, api, test_api, sendgrid, name):
    """One of everything that a path can name or a reply can hold."""
    sendgrid.add_domain("shop.example")
    assert api.post("/providers", sendgrid.provider).status_code == 201
    assert api.post("/domains", {"domain": "shop.example"}).status_code == 201
    api.post("/suppressions", {"email": "ada@example.com"})
    api.put("/templates/sale", {"subject": "Sale", "html": "<p>Hello, {{ name | default: 'you' }}.</p>"})
    add_subscriber(api, "user-42")
    add_topic(api, "sale")
    add_list(api, "sale", "user-42")
    choose(api, "user-42", topics={"sale": {"sms": False}})
    api.put("/layouts/sale", {"html": "{{ content }}"})
    api.put("/event-types/sale", {"description": "A sale has begun.", "example": {"percent": 20}})
    job = Job.objects.get(id=api.send_webhook(url="https://partner.example", campaign="sale")["jobId"])
    job.logs.create(attempt=1, accepted=False, status_code=503, error_code="http_503")
    job.events.create(key="1", type="delivered", recipient="ada@example.com", occurred_at=timezone.now())
    if name in ("retryJob", "dismissFailedJob"):
        Job.objects.update(state=State.FAILED, finished_at=timezone.now())
    captured = Content.objects.get(job=test_api.send_email()["jobId"])
    CapturedMessage.objects.create(
        job=captured.job, tenant=api.tenant, channel="email", body=captured.body, private=captured.private
    )
    reader = {"subscriber": "user-42", "subscriber_id": str(Subscriber.objects.get(external_id="user-42").id)}
    add_items(api.tenant.id, {job.id: Post("Sale", "", "/sale", "{}", sensitive=False, **reader)})
    add_workflow(api, GATHER, name="sale")
    trigger_id = trigger(api, to=["user-42"], name="sale", cancellationKey="comment-981")
    list(take_round())
    if name in ("retryRun", "retryTrigger", "retryFailedRuns"):
        Run.objects.update(status=Run.Status.FAILED, due_at=None, error_code="quota_exceeded")
    endpoint = {"url": "https://partner.example", "eventTypes": ["*"], "consumer": "shop-17"}
    return {
        "endpointId": api.post("/endpoints", endpoint).data["id"],
        "itemId": str(job.id),
        "jobId": str(job.id),
        "keyId": api.post("/keys", {"name": "Spare"}).data["id"],
        "operationId": api.post("/erasures", {"email": "gone@example.com"}, headers={"Prefer": "respond-async"}).data[
            "id"
        ],
        "pauseId": api.post("/pauses", {"channel": "email"}).data["id"],
        "runId": str(Run.objects.get().id),
        "triggerId": trigger_id,
        "tenantId": str(api.tenant.id),
        "name": "sale",
        "key": "sale",
        "subscriberId": "user-42",
        "consumer": "shop-17",
        "providerName": "sendgrid",
        "gateway": "paystack",
        "domain": "shop.example",
        "address": "ada@example.com",
    }


def usual_body(call):
    """The document's own example, so that it too is known to work."""
    for media_type, content in call.get("requestBody", {}).get("content", {}).items():
        body = content["schema"]
        body = DOCUMENT["components"]["schemas"].get(body.get("$ref", "").rpartition("/")[2], body)
        return {"media_type": media_type, "body": body.get("examples", [{}])[0]}
    return {}


@pytest.mark.parametrize("name", CALLS)
def test_no_request_gets_a_500_or_a_reply_outside_the_document(name, schema, real_ids, api, resend, request):
    path, method = CALLS[name]
    operation = schema[path][method]
    ids = {parameter.name: real_ids[parameter.name] for parameter in operation.path_parameters}

    credentials = {"X-API-Key": api.key}
    if path.startswith("/me/"):
        token = api.post("/subscribers/user-42/token", {"devices": True}).data["token"]
        credentials = {"Authorization": f"Bearer {token}"}

    def send(case):
        case.headers.pop("Authorization", None)
        reply = case.call(headers=credentials)
        case.validate_response(reply, checks=CHECKS)
        return reply

    usual = usual_body(DOCUMENT["paths"][path][method])
    if own := {"addProvider": resend.provider, "orderProviders": {"order": ["SENDGRID"]}}.get(name):
        usual["body"] = own
    if name in ("sendSms", "sendBatch"):
        assert api.post("/providers", request.getfixturevalue("twilio").provider).status_code == 201
    if name in ("sendPush", "sendBatch"):
        assert api.post("/providers", WEB_PUSH).status_code == 201
        add_device(api, Browser("https://push.example/1").fields, "user-42")
    if name == "saveWorkflow":
        add_templates(api)
        add_topic(api, "comments")
    if name == "uploadRecipients":
        request.getfixturevalue("settings").PUBLIC_URL = "https://notify.example"
        assert api.put("/sender", {"from": "news@shop.example"}, headers={"Host": "localhost"}).status_code == 200
    reply = send(operation.Case(path_parameters=ids, **usual))
    assert reply.status_code < 300 or name in SIGNED, reply.text

    takes_input = ids or usual or list(operation.query)

    @SEEDED
    @given(data=st.data(), realistic=st.booleans())
    def fuzz(mode, data, realistic):
        case = data.draw(operation.as_strategy(generation_mode=mode))
        if realistic:
            case.path_parameters = dict(ids)
            # A body that is all made up seldom passes validation. One made-up field in a good body goes deeper.
            if isinstance(case.body, dict) and case.body and isinstance(usual["body"], dict):
                field = data.draw(st.sampled_from(sorted(case.body)))
                case.body = usual["body"] | {field: case.body[field]}
        # A fixed path wins over a template: /providers/order is another call, not a provider called "order".
        assume(not ids or path.format(**case.path_parameters) not in DOCUMENT["paths"])
        send(case)

    for mode in GenerationMode if takes_input else ():
        fuzz(mode)


def test_the_fuzzer_can_reach_nothing_but_its_own_servers(receiver, no_way_out):
    address = ("127.0.0.1", int(receiver.url.rpartition(":")[2]))

    with pytest.raises(socket.gaierror, match="test's resolver"):
        socket.create_connection(address)
    with socket.socket() as direct, pytest.raises(ConnectionRefusedError, match="by the test"):
        direct.connect(address)


@pytest.mark.parametrize("name", ["paths"])
def test_text_that_no_database_takes_is_refused_in_every_path(real_ids, api):

    for path, method in CALLS.values():
        for odd in ("a%00b", "%ED%A0%80", "%FF", "a" * 5000) if "{" in path else ():
            for parameter in re.findall("{(.*?)}", path):
                reply = api.request(method.upper(), path.format(**real_ids | {parameter: odd}))
                assert reply.status_code in (400, 401, 404), (method, path, odd[:20])
