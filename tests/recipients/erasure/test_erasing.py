import secrets
import threading

import pytest

from jobs.engine import queries
from jobs.models import Window
from notifykit.core.encryption import rotate
from operations.kinds import run_now
from providers.models import Provider
from recipients.subscribers.erasing import ERASURE, erasure_run
from tests.support.leaks import tables_with
from tests.support.suppressions import listed
from tests.support.vendors import connect

pytestmark = pytest.mark.both_setups

ADA, BOB = "ada@example.com", "bob@example.com"


def reached(smtp):
    return [address for email in smtp.received for address in email.recipients]


def test_no_table_holds_the_address_or_its_mail(api, test_api, server, receiver, slack, worker, erase):
    api.send_email(text="diagnosis", orderingKey=ADA, idempotencyKey=f"welcome-{ADA}")
    api.send_email(to=BOB, replyTo=ADA)
    api.send_email(to=BOB, text=f"Write to\n{ADA}.")
    test_api.send_email(text="diagnosis")
    api.send_webhook(url=receiver.url, payload={"email": ADA})
    worker.drain()
    server.refuse(ADA)
    failed = api.send_email(text="diagnosis")["jobId"]
    worker.drain()
    waiting = api.send_email(to="Ada Lovelace <ADA@example.com>", text="diagnosis")["jobId"]
    Window.objects.update(last_error=f"451 <{ADA}> later")
    Provider.objects.update(problems={"account": {"code": "bad_key", "message": f"Not to {ADA}"}})
    assert tables_with(ADA) >= {"jobs_content", "jobs_capturedmessage", "jobs_jobevent", "recipients_suppression"}

    assert erase() == {"jobs": 7, "cancelled": 1, "keptForOthers": 0}

    assert tables_with(ADA) | tables_with("diagnosis") | tables_with("lovelace") == set()
    assert api.job(waiting)["status"] == "cancelled"
    assert api.post(f"/notifications/jobs/{failed}/retry").body["code"] == "erased"
    assert erase() == {"jobs": 0, "cancelled": 0, "keptForOthers": 0}


def test_similar_addresses_and_other_tenants_are_left_alone(api, make_api, server, erase):
    other = make_api(test=True)
    jobs = [(api, api.send_email(to=to)) for to in ("nada@example.com", "ada@example.com.au", "b-ada@example.com")]
    jobs.append((other, other.send_email()))

    assert erase()["jobs"] == 0
    assert all(client.job(job["jobId"])["payload"] for client, job in jobs)


def test_the_other_recipients_still_get_their_mail(api, server, worker, erase):
    api.send_email(to=ADA, cc=BOB, text="minutes")

    assert erase() == {"jobs": 1, "cancelled": 0, "keptForOthers": 1}
    assert tables_with(ADA) == set()
    worker.drain()

    assert (reached(server), tables_with("minutes")) == ([BOB], set())


@pytest.mark.parametrize(
    ("reply", "status", "suppressed"),
    [
        (None, "completed", {}),
        (f"451 4.3.0 <{ADA}> try later", "cancelled", {}),
        (f"550 5.1.1 <{ADA}> is unknown", "failed", {None: "hard_bounce"}),
    ],
)
def test_a_job_in_flight_writes_nothing_back(api, server, slack, worker, erase, reply, status, suppressed):
    arrived, erased, answer = threading.Event(), threading.Event(), server.handle_RCPT

    async def answer_once_erased(server, session, envelope, address, options):
        arrived.set()
        erased.wait(20)
        return reply or await answer(server, session, envelope, address, options)

    server.handle_RCPT = answer_once_erased
    job_id = api.send_email(orderingKey=ADA)["jobId"]
    worker.start()
    assert arrived.wait(20)

    erase()
    erased.set()
    worker.drain()

    job = api.job(job_id)
    assert (job["status"], len(job["deliveryLogs"]), listed(api)) == (status, 1, suppressed)
    assert tables_with(ADA) == set()


def test_a_job_erased_between_its_claim_and_its_send_is_not_sent(api, server, worker, monkeypatch):
    read = queries.contents_and_allowlist

    def read_after_erasing(tenant_id, job_ids):
        run_now(ERASURE, erasure_run(api.tenant, "email", ADA))
        return read(tenant_id, job_ids)

    monkeypatch.setattr(queries, "contents_and_allowlist", read_after_erasing)
    job_id = api.send_email()["jobId"]
    api.send_email(to=BOB)
    worker.drain()

    assert (api.job(job_id)["errorCode"], reached(server)) == ("erased", [BOB])


def test_a_later_bounce_suppresses_without_naming_them(api, vendor, worker, erase):
    connect(api, vendor)
    api.patch(f"/providers/{vendor.type}", vendor.event_fields)
    api.send_email(**{"from": "billing@shop.example"})
    worker.drain()
    erase()

    headers, body = vendor.event("hard_bounce", vendor.received[-1])
    api.post(f"/webhooks/{vendor.type.lower()}/{api.tenant.id}", raw=body, headers=headers)

    assert (tables_with(ADA), listed(api)) == (set(), {None: "hard_bounce"})


def test_a_suppression_outlives_erasure_and_new_keys_until_it_is_removed(api, server, worker, erase, settings):
    api.post("/suppressions", {"email": ADA, "reason": "complaint"})
    erase()
    settings.ENCRYPTION_KEYS = [new := secrets.token_bytes(32), *settings.ENCRYPTION_KEYS]
    rotate()
    settings.ENCRYPTION_KEYS, settings.SECRET_KEY = [new], secrets.token_hex(32)

    api.post("/suppressions", {"email": ADA, "reason": "complaint"})
    job_id = api.send_email()["jobId"]
    worker.drain()
    assert (api.job(job_id)["errorCode"], listed(api)) == ("suppressed", {None: "complaint"})
    assert api.get("/suppressions/export").content.splitlines() == [b"email,reason,created_at,topic_key"]

    assert api.delete(f"/suppressions/{ADA}").status_code == 200
    api.send_email()
    worker.drain()
    assert reached(server) == [ADA]


def test_it_needs_an_address_and_a_full_key(api, make_api):
    assert api.post("/erasures", {"email": "ada"}).body["details"][0]["field"] == "email"
    assert make_api(scope="send").post("/erasures", {"email": ADA}).status_code == 403
