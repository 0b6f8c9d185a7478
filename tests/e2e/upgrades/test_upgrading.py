"""An upgraded installation serves its tenants as the release did, and sends what was waiting."""

import shutil
from types import SimpleNamespace
from urllib.parse import urlsplit
from uuid import UUID

import pytest
from django.core.management import call_command
from django.test import Client

from campaigns.models import StagedRow
from content.models import Template
from jobs.models import CapturedMessage, Content, DeliveryLog, Job
from notifykit.core.encryption import rotate
from notifykit_client import NotifyKit, Spool
from tenants.lifecycle import PLATFORM_ID
from tests.dashboard.accounts.conftest import sign_in
from tests.dashboard.accounts.test_two_factor import code_for
from tests.e2e.upgrades.conftest import run
from tests.e2e.upgrades.release import FACTS, FOLDER, OPERATOR_EMAIL, OPERATOR_PASSWORD, PLAIN_TEXT, WEBHOOK_TOKEN
from tests.support.campaigns import people, post_file
from tests.support.client import Api
from tests.support.leaks import is_readable_in, tables_with, tables_with_plain
from tests.webhooks.verifying import signed_with

pytestmark = pytest.mark.both_setups

JOBS = [reply for path, reply in FACTS["replies"].items() if path.startswith("notifications/jobs/")]
# The one marketing email that did not bounce. Its unsubscribe link is in the facts.
MAILED = next(job for job in JOBS if job["payload"].get("to") == "p1@example.com")


@pytest.fixture
def api(installation):
    call_command("resume")  # A restored backup is paused.
    return Api(FACTS["apiKey"])


def released_part(current, released):
    """Return a reply without the fields that later versions have added."""
    if isinstance(current, dict) and isinstance(released, dict):
        return {key: released_part(current[key], released[key]) for key in current.keys() & released.keys()}
    if isinstance(current, list) and isinstance(released, list) and len(current) == len(released):
        return list(map(released_part, current, released))
    return current


def suppression_reasons(api):
    return {row["email"]: row["reason"] for row in api.get("/suppressions").data["data"]}


def check_waiting_jobs_arrive(api, far_side):
    for job_id in FACTS["readyJobs"]:
        api.wait_for(job_id)
    webhook, event = sorted(far_side.receiver.received, key=lambda request: "type" in request.json())
    assert signed_with(event, FACTS["endpointSecret"])
    assert signed_with(webhook, FACTS["signingSecret"])
    assert (webhook.headers["Authorization"], webhook.json()) == (WEBHOOK_TOKEN, {"to": "東京"})
    assert sorted(sent.message["Subject"] for sent in far_side.smtp.received) == ["Hi Cy", "Your receipt"]


def test_the_api_returns_what_it_did(api):
    for path, released in FACTS["replies"].items():
        assert released_part(api.get(path).data, released) == released, path


def test_waiting_jobs_are_delivered(api, far_side, worker):
    worker.start()

    check_waiting_jobs_arrive(api, far_side)


def test_every_secret_decrypts_and_the_operator_signs_in(installation, settings):
    settings.ENCRYPTION_KEYS = [bytes(32), *settings.ENCRYPTION_KEYS]
    bodies = Content.objects.exclude(job__tenant=PLATFORM_ID), CapturedMessage.objects, StagedRow.objects
    excerpts = DeliveryLog.objects.exclude(sealed_excerpt=b"")
    report_sample_and_hash = 3

    assert rotate() == FACTS["secrets"] + sum(rows.count() for rows in (*bodies, excerpts)) + report_sample_and_hash
    client = sign_in(OPERATOR_EMAIL, OPERATOR_PASSWORD).client
    assert client.get("/admin/").status_code == 302
    client.post("/accounts/2fa/authenticate/", {"code": code_for(FACTS["totpSecret"], 1)})
    assert "Okafor &amp; Lund" in client.get("/admin/tenants/tenant/").text


def test_stored_content_is_encrypted_and_no_plain_copy_is_left(upgraded, installation):
    texts = [*PLAIN_TEXT.values(), '{"sender": ', '{"origin": ', '{"endpoint": ']  # How stored bodies start.

    assert is_readable_in(upgraded.stored, "Okafor & Lund")
    assert [text for text in texts if is_readable_in(upgraded.stored, text) or tables_with_plain(text.lower())] == []
    assert tables_with("p2@example.com") >= {"campaigns_upload", "campaigns_stagedrow"}
    assert [name for name in ("body", "preview", "excerpt", "hash") if not tables_with(PLAIN_TEXT[name].lower())] == []
    assert Template.objects.get(retired_at=None).sample == PLAIN_TEXT["sample"]


def test_stored_jobs_were_made_by_no_key_and_only_the_platforms_are_sensitive(api, make_api):
    job = Job.objects.get(id=FACTS["readyJobs"][0])

    assert api.job(job.id)["payload"]
    assert make_api(tenant=job.tenant, scope="send").job(job.id)["payload"] is None
    assert set(Job.objects.values_list("tenant__is_platform", "sensitive")) == {(True, True), (False, False)}


def test_a_mailed_unsubscribe_link_works(api):
    assert "You are unsubscribed" in Client().post(FACTS["unsubscribeLink"]).text
    assert suppression_reasons(api)["p1@example.com"] == "unsubscribe"


def test_a_providers_event_url_takes_events_for_mail_that_was_sent(api, resend):
    url = FACTS["replies"]["providers"]["data"][0]["events"]["url"]
    message_id = MAILED["deliveryLogs"][0]["providerMessageId"]
    email = SimpleNamespace(message_id=message_id, job_id=MAILED["id"], to=["p1@example.com"], sender="", subject="")
    resend.event_secret = FACTS["eventSecret"]
    headers, body = resend.event("complaint", email)

    assert Client().post(urlsplit(url).path, body, "application/json", headers=headers).status_code == 200
    assert [event["type"] for event in api.job(MAILED["id"])["events"]] == ["complained"]
    assert suppression_reasons(api)["p1@example.com"] == "complaint"


def test_suppressed_and_erased_addresses_are_still_skipped(api, far_side, worker):
    job = api.send_email(to=["gone@example.com", "forgotten@example.com", "new@example.com"], provider="SMTP")
    worker.start()

    statuses = [recipient["status"] for recipient in api.wait_for(job["jobId"])["recipients"]]
    assert sorted(statuses) == ["sent", "suppressed", "suppressed"]


def test_a_campaigns_stored_events_are_counted_and_its_addresses_are_not_mailed_again(api, settings):
    settings.PUBLIC_URL = "https://notify.example"
    settings.SECURE_PROXY_SSL_HEADER = ("SERVER_NAME", "testserver")
    assert api.get("/campaigns/sale").data["outcomes"]["bounced"] == 1

    report = post_file(api, people(2), resend="true", dryRun="true").data
    assert (report["valid"], report["alreadyMailed"]) == (0, 2)


def test_an_idempotency_key_still_finds_its_job(api):
    [first] = [job for job in JOBS if job["campaign"] == "spring"]
    fields = {"to": "ada@example.com", "subject": "Grüße 🚚", "body": "<p>Hello, Ada.</p>", "campaign": "spring"}

    reply = api.post("/notifications/email", fields | {"idempotencyKey": "receipt-1"})

    assert (reply.status_code, reply.body["code"], reply.body["jobId"]) == (409, "duplicate", first["id"])


def test_stored_jobs_get_the_retry_rule_and_the_recipients_that_they_would_have_now(api):
    jobs = [api.job(job["id"]) for job in JOBS]
    rules = dict(Job.objects.values_list("id", "retry_rule"))

    for job in jobs:
        if job["destination"].startswith("endpoint:"):
            assert rules[UUID(job["id"])] == "time"
        else:
            assert rules[UUID(job["id"])] == ("own_faults" if job["maxAttempts"] == 3 else "every_try")
        statuses = {recipient["address"]: recipient["status"] for recipient in job["recipients"]}
        for event in job["events"]:
            if event["type"] in ("delivered", "bounced"):
                assert statuses[event["recipient"]] == event["type"]
    assert set(Job.objects.filter(tenant__is_platform=True).values_list("retry_rule", flat=True)) == {"own_faults"}
    assert {recipient["status"] for job in jobs for recipient in job["recipients"]} >= {"pending", "sent", "bounced"}


@pytest.mark.only_on("embedded")
def test_a_released_backup_restores_starts_paused_and_delivers_once_resumed(backdated_deployment, far_side):
    deployment, api = backdated_deployment, backdated_deployment.api(FACTS["apiKey"])

    run(deployment, "restore", FOLDER / "backup.zip")
    assert "restored from a backup" in deployment.start().log
    assert {api.job(job_id)["waiting"]["reason"] for job_id in FACTS["readyJobs"]} == {"paused"}
    assert (far_side.receiver.received, far_side.smtp.received) == ([], [])

    run(deployment, "resume")
    check_waiting_jobs_arrive(api, far_side)


@pytest.mark.parametrize("upgraded", ["backup.zip"], indirect=True)
def test_todays_client_flushes_a_released_spool(installation, api, far_side, tmp_path, wait_until):
    installation.start()
    check_waiting_jobs_arrive(api, far_side)
    file = shutil.copy(FOLDER / "client.spool", tmp_path)

    with Spool(NotifyKit(installation.url, FACTS["apiKey"]), file, background=False) as spool:
        assert spool.waiting() == 4
        assert spool.flush()
        assert [(entry.fields["subject"], entry.error.status) for entry in spool.refused()] == [("Refused", 400)]

    wait_until(lambda: (len(far_side.receiver.received), len(far_side.smtp.received)) == (6, 3))
    payloads = [request.json() for request in far_side.receiver.received[2:]]
    assert sorted(payload.get("data", payload)["n"] for payload in payloads) == [1, 2, 3, 4]
    email = far_side.smtp.received[-1].message
    assert email["Subject"] == "Spooled 🚚"
    assert [file.get_content() for file in email.iter_attachments()] == [bytes(range(8))]
