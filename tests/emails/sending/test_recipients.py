"""`completed` means that everyone was handed the email, or was refused for good with a reason."""

from collections import Counter
from datetime import timedelta

import pytest

from tests.support.smtp import DROP
from tests.support.vendors import connect

pytestmark = pytest.mark.both_setups

TO, CC = "al@mail.example", "bo@mail.example"
GREYLISTED = "450 4.2.0 Greylisted, please try again later"
CALLBACK = (
    "550-Verification failed for <billing@shop.example>\r\n550-Called:   192.0.2.1\r\n"
    "550-Sent:     RCPT TO:<billing@shop.example>\r\n550-Response: 550 5.1.1 User unknown\r\n550 Sender verify failed"
)


def statuses(job):
    return {recipient["address"]: recipient["status"] for recipient in job["recipients"]}


def copies(server):
    return Counter(address for sent in server.received for address in sent.recipients)


def suppressed(api):
    return [row["email"] for row in api.get("/suppressions").data["data"]]


@pytest.mark.parametrize("reply", ["452 Too many recipients", "452 4.5.3 Try later", "552 Too many recipients"])
def test_recipients_past_the_servers_limit_go_in_further_transactions(server, deliver, reply):
    server.rule = lambda stage, talk: reply if stage == "RCPT" and len(talk.envelope.rcpt_tos) >= 20 else None
    everyone = [f"reader{n}@mail.example" for n in range(50)]

    job = deliver(to=everyone, maxAttempts=1)

    assert (job["status"], statuses(job)) == ("completed", dict.fromkeys(everyone, "sent"))
    assert [sent.recipients for sent in server.received] == [everyone[:20], everyone[20:40], everyone[40:]]


@pytest.mark.parametrize("trouble", [DROP, "421 4.3.2 Shutting down", "554 5.7.1 Not today"])
def test_trouble_in_a_later_transaction_sends_nobody_a_second_copy(api, server, deliver, worker, trouble):
    server.rule = lambda stage, talk: "452 4.5.3 Full" if stage == "RCPT" and talk.envelope.rcpt_tos else None
    server.reply_with("DATA", None, trouble, trouble)

    job = deliver(to=TO, cc=CC)
    if trouble.startswith("554"):
        assert (job["errorCode"], statuses(job)) == ("partly_delivered", {TO: "sent", CC: "failed"})
        server.scripts.clear()
        api.post(f"/notifications/jobs/{job['id']}/retry")
        worker.drain()

    assert (api.job(job["id"])["status"], copies(server)) == ("completed", {TO: 1, CC: 1})


@pytest.mark.parametrize("first", [None, "421 4.3.2 Busy"])
def test_a_greylisted_recipient_stays_owed_while_the_rest_get_it_once(api, server, simulation, first):
    server.reply_with("GREETING", first)
    server.refuse(TO, GREYLISTED)
    job_id = api.send_email(to=TO, cc=CC)["jobId"]
    simulation.run(seconds=5)
    assert copies(server) == {CC: 1}

    simulation.run(minutes=5)
    job = api.job(job_id)
    assert (job["status"], job["attempts"], job["waiting"]["reason"]) == ("pending", 0, "retry")
    assert job["recipients"] == [
        {"address": TO, "status": "pending", "detail": GREYLISTED},
        {"address": CC, "status": "sent", "detail": None},
    ]

    server.refusals.clear()
    simulation.run(minutes=3)
    job = api.job(job_id)
    assert (job["status"], statuses(job), copies(server)) == ("completed", {TO: "sent", CC: "sent"}, {TO: 1, CC: 1})
    assert {(sent.message["To"], sent.message["Cc"]) for sent in server.received} == {(TO, CC)}


@pytest.mark.parametrize("limit", ["time", "expiresAt", "maxAttempts"])
def test_when_time_runs_out_it_is_partly_delivered_and_a_retry_goes_to_the_rest(api, server, simulation, limit):
    server.refuse(TO, "452 4.2.2 Mailbox full")
    server.refuse("gone@mail.example", "550 5.7.1 Not allowed")
    options = {"expiresAt": (simulation.time + timedelta(hours=1)).isoformat(), "maxAttempts": 2}
    given = {limit: options[limit]} if limit in options else {}
    job_id = api.send_email(to=TO, cc=[CC, "gone@mail.example"], campaign="spring", **given)["jobId"]
    simulation.run(hours=2 if given else 72.1)

    job = api.job(job_id)
    assert (job["status"], job["errorCode"]) == ("failed", "partly_delivered")
    assert statuses(job) == {TO: "failed", CC: "sent", "gone@mail.example": "failed"}
    assert "Mailbox full" in job["errorMessage"]
    bulk = api.post("/notifications/jobs/retry", {"campaign": "spring", "dryRun": True})
    assert bulk.data["count"] == (limit != "expiresAt")

    server.refusals.clear()
    api.post(f"/notifications/jobs/{job_id}/retry")
    simulation.work()
    assert (api.job(job_id)["status"], copies(server)) == ("completed", {TO: 1, CC: 1})


@pytest.mark.parametrize(
    ("then", "status"), [("550 5.1.1 No such user", "bounced"), ("550 5.7.1 No", "failed"), (None, "suppressed")]
)
def test_a_deferred_recipient_who_is_later_refused_for_good_completes_the_job(api, server, simulation, then, status):
    server.refuse(TO, GREYLISTED)
    job_id = api.send_email(to=TO, cc=CC)["jobId"]
    simulation.work()
    server.refuse(TO, then) if then else api.post("/suppressions", {"email": TO})
    simulation.run(minutes=3)

    job = api.job(job_id)
    assert (job["status"], statuses(job), copies(server)) == ("completed", {TO: status, CC: "sent"}, {CC: 1})


def test_a_hosted_fallback_is_given_only_those_who_are_still_owed_it(api, server, resend, simulation):
    connect(api, resend)
    server.refuse(TO, GREYLISTED)
    job_id = api.send_email(to=TO, cc=CC)["jobId"]
    simulation.run(minutes=3)

    assert (api.job(job_id)["status"], copies(server)) == ("completed", {CC: 1})
    assert [(sent.to, sent.cc) for sent in resend.received] == [([TO], [])]


def test_an_erased_recipient_is_owed_nothing(api, server, simulation):
    server.refuse(TO, f"450 4.2.0 <{TO}>: Greylisted")
    job_id = api.send_email(to=TO, cc=CC)["jobId"]
    simulation.work()
    assert api.post("/erasures", {"email": TO}).status_code == 200
    server.refusals.clear()
    simulation.run(minutes=3)

    job = api.job(job_id)
    assert (job["status"], copies(server), TO in str(job)) == ("completed", {CC: 1}, False)


@pytest.mark.parametrize(
    ("stage", "reply"),
    [
        ("RCPT", CALLBACK),
        ("RCPT", "550 5.1.1 <billing@shop.example>: Sender address rejected: User unknown in virtual mailbox table"),
        ("RCPT", "550 5.1.1 <billing@shop.example> is unknown"),
        ("MAIL", "553 5.7.1 Not yours"),
        ("BODY", "554 5.2.252 SendAsDenied; mailer not allowed to send as billing@shop.example"),
        ("BODY", "554 5.2.0 STOREDRV.Submission.Exception:SendAsDeniedException.MapiExceptionSendAsDenied"),
        ("BODY", "554 Message rejected: Email address is not verified. The following identities failed the check"),
    ],
)
def test_a_refused_sender_suppresses_nobody_and_its_owners_are_told(api, server, deliver, notices, stage, reply):
    server.rule = lambda at, conversation: reply if at == stage else None

    job = deliver(to=TO, cc=CC)

    [problem], [notice] = api.get("/providers").data["data"][0]["problems"], notices()
    assert (job["status"], job["events"], suppressed(api)) == ("failed", [], [])
    assert (problem["code"], statuses(job)) == ("sender_refused", {TO: "failed", CC: "failed"})
    assert reply[-20:] in notice.text


@pytest.mark.parametrize(
    ("to", "reply", "is_suppressed"),
    [
        (TO, f"550 5.1.1 <{TO}>: Recipient address rejected: User unknown", True),
        (TO, "550-5.1.1 The email account that you tried to reach\r\n550 5.1.1 does not exist.", True),
        (TO, "550 sorry, no mailbox here by that name (#5.1.1)", True),
        ("sender@spam.example", "550 5.1.1 <sender@spam.example> is unknown", True),
        (TO, "550 5.1.1 <alias-target@mail.example> is unknown", False),
        (TO, "550-Callout failed\r\n550 Response: 550 5.1.1 Unknown", False),
        (TO, "552 5.2.2 Over the daily quota", False),
    ],
)
def test_only_a_reply_that_is_plainly_about_the_recipient_suppresses(api, server, deliver, to, reply, is_suppressed):
    server.refuse(to, reply)

    job = deliver(to=to, cc=CC)

    assert (job["status"], suppressed(api)) == ("completed", [to] * is_suppressed)
    assert statuses(job) == {to: "bounced" if is_suppressed else "failed", CC: "sent"}


def test_a_cancelled_job_and_a_webhook_claim_nothing(api, server, receiver):
    job_id = api.send_email(to=TO)["jobId"]
    assert statuses(api.job(job_id)) == {TO: "pending"}
    api.post(f"/notifications/jobs/{job_id}/cancel")

    assert statuses(api.job(job_id)) == {TO: "failed"}
    assert api.job(api.send_webhook(url=receiver.url)["jobId"])["recipients"] == []


@pytest.mark.parametrize("order", [(TO, CC), (CC, TO)])
@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("550 5.2.121 Recipient's per hour message receive limit from specific sender exceeded", "failed"),
        ("550 5.7.133 The sender was not authenticated when sending to this group", "failed"),
        ("553 5.7.1 Sender address rejected: not allowed to write to this list", "failed"),
        (f"450 4.7.1 <{TO}>: Recipient address rejected: Rate limit exceeded", "pending"),
    ],
)
def test_one_recipients_limit_or_rule_costs_the_others_nothing(api, server, simulation, notices, order, reply, status):
    server.refuse(TO, reply)
    job_id = api.send_email(to=list(order))["jobId"]
    simulation.work()
    api.send_email(to="cy@mail.example")
    simulation.work()

    assert statuses(api.job(job_id)) == {TO: status, CC: "sent"}
    assert (copies(server), notices()) == ({CC: 1, "cy@mail.example": 1}, [])
