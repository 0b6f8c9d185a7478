"""Email waits out a provider's outage or quota at the default settings, and its owners hear of it."""

from collections import Counter

import pytest

from jobs.models import Alert, Job
from tests.support.vendors import connect

EMAIL = {"type": "email", "from": "hi@shop.example", "to": "ada@example.com", "subject": "Hi", "text": "Hi"}
QUOTAS = [
    ("MAIL", "550 5.4.5 Daily user sending quota exceeded."),
    ("RCPT", "550-5.4.5 Daily user sending limit exceeded. For more information on Gmail\r\n550 5.4.5 sending limits"),
    ("BODY", "554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException; Failed to process message"),
    ("BODY", "454 Throttling failure: Daily message quota exceeded."),
]


def counts(api):
    return Counter(job.status for job in Job.objects.filter(tenant=api.tenant))


def first_provider(api):
    return api.get("/providers").data["data"][0]


@pytest.mark.parametrize("count", [1, 20])
def test_email_waits_for_an_smtp_server_that_is_off(api, server, send_batch, simulation, notices, slack, count):
    server.switch_off()
    job_ids = send_batch(api, [EMAIL | {"priority": 1}] + [EMAIL] * (count - 1))
    simulation.run(minutes=55)
    job = api.job(job_ids[-1])
    assert (counts(api), notices()) == ({"pending": count}, [])
    assert (job["attempts"], job["waiting"]["reason"]) == (0, "destination_down")
    assert "Could not reach" in job["waiting"]["detail"]

    simulation.run(minutes=30)
    server.switch_on()
    simulation.run(minutes=1)

    assert counts(api) == {"completed": count}
    assert sorted(sent.message["Message-ID"][1:37] for sent in server.received) == job_ids
    assert [notice.subject for notice in notices()] == [
        "SMTP has been down for an hour for Acme",
        "SMTP has recovered for Acme",
    ]
    assert [alert.subject[:9] for alert in Alert.objects.order_by("id")] == ["SMTP has ", "All clear"]


@pytest.mark.parametrize(("status", "count"), [(503, 1), (502, 1), (500, 20)])
def test_email_waits_for_a_hosted_provider(api, vendor, send_batch, simulation, status, count):
    connect(api, vendor).reply_with(status)
    send_batch(api, [EMAIL] * count)
    simulation.run(hours=1)
    assert counts(api).keys() <= {"pending"}
    assert status == 503 or len(vendor.sends) < 30 * count  # Each of those could have been one more copy.

    vendor.recover()
    simulation.run(minutes=11 if status == 502 else 1)
    assert (counts(api), len(vendor.received)) == ({"completed": count}, count)


def test_a_bad_gateway_may_have_passed_it_on_so_at_most_once_stops(api, sendgrid, simulation):
    connect(api, sendgrid).reply_with(502, "ok")
    job_id = api.send_email(**{"from": "hi@shop.example", "atMostOnce": True})["jobId"]
    simulation.run(minutes=1)

    job = api.job(job_id)
    assert (job["errorCode"], job["deliveryLogs"][0]["possibleDuplicate"]) == ("unknown_outcome", True)


@pytest.mark.both_setups
def test_an_outage_that_failover_hides_is_told_of_too(api, sendgrid, resend, send_batch, simulation, notices):
    connect(api, sendgrid).reply_with(503)
    connect(api, resend)
    for _ in range(8):
        send_batch(api, [EMAIL])
        simulation.run(minutes=10)

    assert counts(api) == {"completed": 8}
    assert [notice.subject for notice in notices()] == ["SendGrid has been down for an hour for Acme"]


def test_after_a_few_refusals_of_the_key_the_rest_wait_for_a_new_one(api, resend, send_batch, simulation, notices):
    connect(api, resend).revoke_keys()
    send_batch(api, [EMAIL] * 30)
    simulation.run(minutes=70)
    assert counts(api) == {"failed": 4, "pending": 26}
    assert [notice.subject for notice in notices()] == ["Resend cannot send email for Acme"]

    api.patch("/providers/RESEND", {"apiKey": resend.new_key(full=False)})
    simulation.work()
    assert counts(api) == {"failed": 4, "completed": 26}


@pytest.mark.parametrize(("stage", "reply"), QUOTAS)
def test_email_waits_for_a_daily_quota(api, server, send_batch, simulation, notices, stage, reply):
    server.rule = lambda at, conversation: reply if at == stage else None
    job_ids = send_batch(api, [EMAIL | {"maxAttempts": 1}] * 10)
    simulation.run(hours=20)

    provider, [notice] = first_provider(api), notices()
    assert counts(api) == {"pending": 10}
    assert (provider["status"], provider["problems"][0]["code"]) == ("needs_attention", "quota_spent")
    assert "quota" in notice.text
    assert reply[4:20] in api.job(job_ids[-1])["waiting"]["detail"]
    assert api.get("/suppressions").data["data"] == []

    server.rule = lambda stage, conversation: None
    simulation.run(minutes=61)
    assert (counts(api), len(server.received), first_provider(api)["status"]) == ({"completed": 10}, 10, "ok")


def test_a_spent_smtp_quota_fails_over(api, server, resend, send_batch, simulation):
    server.reply_with(*QUOTAS[0])
    connect(api, resend)
    for _ in range(3):
        send_batch(api, [EMAIL])
        simulation.run(minutes=1)

    assert (len(server.received), len(resend.received)) == (0, 3)


def test_a_sender_that_only_the_broken_provider_knows_holds_no_other(api, sendgrid, resend, send_batch, simulation):
    connect(api, sendgrid).reply_with(503)
    connect(api, resend, "other.example")
    send_batch(api, [EMAIL] * 50)
    for _ in range(15):
        [other] = send_batch(api, [EMAIL | {"from": "hi@other.example"}])
        simulation.work()
        assert api.job(other)["status"] == "completed"
        simulation.run(minutes=1)
    assert counts(api) == {"completed": 15, "pending": 50}

    sendgrid.recover()
    simulation.run(minutes=1)
    assert counts(api) == {"completed": 65}


def test_refused_senders_and_full_mailboxes_delay_nobody(api, server, send_batch, simulation):
    server.refuse("full@example.com", "452 4.2.2 Mailbox full")
    server.reply_with("MAIL", *["553 5.7.1 Not your sender"] * 25)
    *_, good = send_batch(api, [EMAIL] * 25 + [EMAIL | {"to": "full@example.com"}] * 25 + [EMAIL])
    simulation.work()

    assert api.job(good)["status"] == "completed"
    assert counts(api) == {"failed": 25, "pending": 25, "completed": 1}


def test_one_declined_email_and_a_fallback_that_is_out_of_quota_hold_no_other(
    api, server, resend, send_batch, simulation
):
    connect(api, resend).spend_quota()
    server.refuse("odd@example.com", "550 Unrouteable address")
    [odd] = send_batch(api, [EMAIL | {"to": "odd@example.com"}])
    simulation.run(minutes=5)

    [good] = send_batch(api, [EMAIL])
    simulation.work()

    assert (api.job(odd)["waiting"]["reason"], api.job(good)["status"]) == ("retry", "completed")


@pytest.mark.parametrize(
    ("stage", "reply"),
    [
        ("RCPT", "451 4.3.0 Temporary lookup failure"),
        ("BODY", "451 Temporary service failure"),
        ("AUTH", "454 4.7.0 Temporary authentication failure"),
    ],
)
def test_a_server_that_answers_but_takes_nothing_is_down(api, server, send_batch, simulation, notices, stage, reply):
    server.rule = lambda at, conversation: reply if at == stage else None
    send_batch(api, [EMAIL] * 10)
    simulation.run(minutes=65)
    assert [notice.subject for notice in notices()] == ["SMTP has been down for an hour for Acme"]

    server.rule = lambda stage, conversation: None
    simulation.run(minutes=1)
    assert counts(api) == {"completed": 10}


@pytest.mark.parametrize(
    ("reply", "code", "state"),
    [
        ("554 5.7.1 Relay access denied", "policy_refused", "failed"),
        ("450 4.1.8 Sender address rejected: Domain not found", "sender_refused", "pending"),
    ],
)
def test_owners_hear_of_a_server_that_refuses_everything(
    api, server, send_batch, simulation, notices, reply, code, state
):
    server.refuse("ada@example.com", reply)
    send_batch(api, [EMAIL] * 6)
    simulation.work()

    [notice] = notices()
    assert (counts(api), first_provider(api)["problems"][0]["code"]) == ({state: 6}, code)
    assert reply in notice.text
