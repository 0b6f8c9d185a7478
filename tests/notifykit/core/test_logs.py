import json
import logging
import re

import pytest
import urllib3
from django.db import IntegrityError
from django.test import Client

from notifykit.core.logging import Json, Lines
from tenants.models import User

SECRET = "hunter2"


@pytest.fixture(params=[Lines, Json])
def log(request, caplog):
    caplog.handler.setFormatter(request.param())
    return caplog


def test_a_debug_log_in_json_follows_a_job_from_its_request_and_holds_no_secret(deployment, receiver):
    deployment.migrate()
    api = deployment.create_tenant()
    web = deployment.add_web(NOTIFYKIT_LOG_FORMAT="json", NOTIFYKIT_LOG_LEVEL="debug")
    worker = deployment.add_worker(NOTIFYKIT_LOG_FORMAT="JSON", NOTIFYKIT_LOG_LEVEL="debug")
    receiver.reply_with(503, 200)
    fields = {"url": f"{receiver.url}/{SECRET}?key={SECRET}", "payload": {"a": SECRET}, "headers": {"X-A": SECRET}}

    reply = api.post(f"/notifications/webhook?q={SECRET}", fields)
    api.wait_for(reply.data["jobId"])
    urllib3.request("GET", f"{deployment.url}/invitations/{SECRET}/", redirect=False)
    urllib3.request("GET", f"{deployment.url}/{SECRET}", redirect=False)
    assert (web.stop(), worker.stop()) == (0, 0)

    lines = [json.loads(line) for line in deployment.logs.splitlines() if line.startswith("{")]
    accepted, failed, completed = [line for line in lines if line.get("job_id") == reply.data["jobId"]]
    [request] = [line for line in lines if line.get("status") == 202]
    assert accepted["request_id"] == request["request_id"] == reply.headers["X-Request-Id"]
    assert (request["route"], failed["code"]) == ("/api/v1/notifications/webhook", "http_503")
    assert completed["message"] == "Job completed"
    assert request["tenant_id"] == completed["tenant_id"] == accepted["tenant_id"]
    assert SECRET not in deployment.logs
    assert api.key not in deployment.logs


def test_by_default_only_failures_are_logged(api, make_receiver, worker, log):
    sound, refusing = make_receiver(), make_receiver()
    refusing.reply_with(400)
    api.send_webhook(url=sound.url)
    job_id = api.send_webhook(url=refusing.url)["jobId"]
    worker.drain()

    attempt, job = log.text.splitlines()
    assert all(word in attempt for word in ("Attempt failed", job_id, str(api.tenant.id), "http_400"))
    assert all(word in job for word in ("Job failed", job_id, str(api.tenant.id), "http_400"))


@pytest.mark.parametrize(("given", "kept"), [("from-a-proxy.1", True), ("a b level=ERROR", False), ("x" * 65, False)])
def test_a_callers_request_id_is_kept_if_it_is_plain(given, kept):
    answered = Client().get("/api/v1/ping", headers={"X-Request-Id": given})["X-Request-Id"]
    assert answered == given if kept else re.fullmatch("[0-9a-f]{24}", answered)


@pytest.mark.both_setups
def test_a_crash_in_a_page_logs_its_route_and_not_its_token_or_the_row(clean_slate, monkeypatch, log):
    def insert_twice(token):
        User.objects.bulk_create([User(email=f"{token}@example.com") for _ in range(2)])

    monkeypatch.setattr("dashboard.accounts.views.find_invitation", insert_twice)
    reply = Client(raise_request_exception=False).get(f"/invitations/{SECRET}/?q={SECRET}")

    assert reply.status_code == 500
    assert all(word in log.text for word in (IntegrityError.__name__, "insert_twice", "/invitations/<"))
    assert reply["X-Request-Id"] in log.text
    assert SECRET not in log.text


@pytest.mark.parametrize(
    "said",
    [
        (f"Exception while serving /invitations/a {SECRET}",),
        ("Retrying %d times: %r", 3, SECRET),
        ("Got %(body)s", {"body": SECRET}),
        ("Got %s", {"body": SECRET}),
        (ValueError(SECRET),),
    ],
)
def test_what_a_library_quotes_is_left_out(log, said):
    logging.getLogger("uvicorn.error").error(*said)
    assert "uvicorn.error" in log.text
    assert SECRET not in log.text


def test_text_cannot_forge_a_line(log):
    forged = "a\nb\rc\x1b[2Jd\u2028e\x85f"
    logging.getLogger("jobs").warning("Named %s", forged, extra={"code": forged})
    assert log.text.removesuffix("\n").isprintable()
    assert "Named a\\nb" in log.text
