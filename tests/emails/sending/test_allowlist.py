"""`onlyDeliverTo`, for email."""

import pytest
from django.core.mail import send_mail

from emails.message import Email, Mailbox
from jobs.channels import Caller
from jobs.engine.sending import prepare, send
from jobs.intake import JobRequest, enqueue
from jobs.models import Job, Window
from providers.models import Provider
from tenants.lifecycle import platform
from tests.support.campaigns import people
from tests.support.leaks import tables_with
from tests.support.turns import take_turn
from tests.support.vendors import connect

KIM, LEE, ADA = "kim@team.example", "lee@team.example", "ada@example.com"
SENDER = "billing@shop.example"
FROM = {"from": SENDER}


@pytest.fixture(autouse=True)
def staging(api):
    assert api.patch("/settings", {"onlyDeliverTo": ["team.example", "qa@mail.example"]}).status_code == 200


def statuses(job):
    return {recipient["address"]: recipient["status"] for recipient in job["recipients"]}


def inbox(api):
    return [message["jobId"] for message in api.get("/inbox").data["data"]]


def copies_at(vendor):
    return [[*email.to, *email.cc, *email.bcc] for email in vendor.received]


def submit(api, *, to=(), bcc=(), headers=""):
    """Queue an email as it comes by SMTP."""
    mime = f"From: {SENDER}\r\nTo: {', '.join(to) or 'undisclosed-recipients:;'}\r\n{headers}Subject: Hi\r\n\r\nHi\r\n"
    to, bcc = (tuple(Mailbox("", address) for address in group) for group in (to, bcc))
    email = Email(Mailbox("", SENDER), to, "Hi", text="Hi", bcc=bcc, mime=mime)
    return str(enqueue(Caller(api.tenant), [JobRequest("email", email.for_job(0), {})])[0].job_id)


def report_delivery(api, vendor):
    headers, body = vendor.event("delivered", vendor.received[0])
    assert api.post(f"/webhooks/{vendor.type.lower()}/{api.tenant.id}", raw=body, headers=headers).status_code == 200


def test_only_the_listed_recipients_are_in_the_envelope(api, server, deliver):
    listed = ["Kim+News@Team.Example", "QA@mail.example"]
    others = ["qa+1@mail.example", "kim@sub.team.example", "kim@evilteam.example", "kim@team.example.evil.test"]
    others += ["ada%example.com@team.example", "team.example@evil.test"]

    job = deliver(to=others[:3], cc=listed[0], bcc=[listed[1], *others[3:]])

    assert [[address.lower() for address in email.recipients] for email in server.received] == [
        [address.lower() for address in listed]
    ]
    assert statuses(job) == dict.fromkeys(others, "captured") | {address.lower(): "sent" for address in listed}
    assert "test inbox" in job["recipients"][0]["detail"]
    assert [log["usedProvider"] for log in job["deliveryLogs"]] == ["inbox", "SMTP"]
    assert (job["status"], job["captured"], job["events"], inbox(api)) == ("completed", True, [], [job["id"]])


def test_a_hosted_provider_mails_nobody_else_and_never_the_sender(api, vendor, worker):
    connect(api, vendor)
    api.send_email(to=ADA, cc=KIM, bcc=["bob@example.com", LEE], **FROM)
    worker.drain()
    ids = [api.send_email(to=ADA, bcc=[KIM, LEE], **FROM)["jobId"], submit(api, bcc=[KIM, ADA, LEE])]
    worker.drain()

    copies = [[KIM, LEE]] * 3 if vendor.takes_mime else [[KIM], [KIM], [KIM, LEE], [LEE], [LEE]]
    assert sorted(copies_at(vendor)) == copies
    assert [statuses(api.job(job_id)) for job_id in ids] == [{ADA: "captured", KIM: "sent", LEE: "sent"}] * 2


def test_a_listed_sender_stands_in_for_blind_copies_as_usual(api, sendgrid, deliver):
    connect(api, sendgrid)
    api.patch("/settings", {"onlyDeliverTo": ["team.example", SENDER]})

    deliver(to=ADA, bcc=[KIM, LEE], **FROM)

    assert copies_at(sendgrid) == [[SENDER, KIM, LEE]]


def test_a_separate_copy_that_fails_is_tried_again_alone(api, sendgrid, deliver):
    connect(api, sendgrid)
    sendgrid.reply_with("ok", 500, "ok")

    job = deliver(to=ADA, bcc=[KIM, LEE], **FROM)

    assert (copies_at(sendgrid), job["status"], inbox(api)) == ([[KIM], [LEE]], "completed", [job["id"]])


def test_the_last_separate_copy_is_not_doubled_by_a_lost_reply(api, resend, deliver):
    connect(api, resend)
    resend.reply_with("ok", None, None, "ok")

    job = deliver(to=ADA, bcc=[KIM, LEE], **FROM)

    assert (copies_at(resend), job["status"]) == ([[KIM], [LEE]], "completed")


def test_separate_copies_keep_their_window_to_the_providers_connections(api, sendgrid, deliver):
    connect(api, sendgrid)
    api.patch("/providers/sendgrid", {"maxConnections": 1})

    deliver(to=ADA, bcc=[KIM, LEE], **FROM)

    assert Window.objects.get(key="providers").size == 1


@pytest.mark.parametrize("entries", [["team.example"], None])
def test_an_event_about_one_separate_copy_does_not_stand_for_the_rest(api, sendgrid, simulation, entries):
    connect(api, sendgrid)
    api.patch("/providers/sendgrid", sendgrid.event_fields)
    api.patch("/settings", {"onlyDeliverTo": entries})
    sendgrid.reply_with(None, "ok")
    job_id = api.send_email(to=ADA, bcc=[KIM, LEE], **FROM)["jobId"] if entries else submit(api, bcc=[KIM, LEE])
    simulation.work()

    report_delivery(api, sendgrid)
    simulation.run(minutes=30)

    assert (copies_at(sendgrid), api.job(job_id)["status"]) == ([[KIM], [LEE]], "completed")


def test_an_event_does_not_stand_for_a_capture_that_a_dead_worker_never_recorded(api, sendgrid, simulation):
    connect(api, sendgrid)
    api.patch("/providers/sendgrid", sendgrid.event_fields)
    job = Job.objects.get(id=api.send_email(to=[ADA, KIM], **FROM)["jobId"])
    send(prepare(take_turn(job.lane, 1).claims)[0])
    Job.objects.update(state="ready", lease=None, lease_until=None)  # As when its lease is taken back.

    report_delivery(api, sendgrid)
    simulation.work()

    assert (statuses(api.job(job.id)), copies_at(sendgrid)) == ({ADA: "captured", KIM: "delivered"}, [[KIM]])


def test_headers_that_would_send_others_a_copy_or_a_receipt_are_removed(api, server, worker):
    names = "X-SmtpApi X-MSYS-API X-MC-BccAddress X-Mailgun-Archive-To Disposition-Notification-To Return-Receipt-To"
    headers = dict.fromkeys([*names.split(), "Errors-To"], ADA)
    submit(api, to=[ADA], bcc=[KIM, LEE], headers="".join(f"{name}: Ada\r\n <{ADA}>\r\n" for name in headers))
    api.send_email(to=KIM, headers=headers | {"X-Order": "7"})
    worker.drain()

    by_recipients = {tuple(email.recipients): email.raw for email in server.received}
    assert by_recipients[KIM, LEE].endswith(f"From: {SENDER}\r\nTo: {ADA}\r\nSubject: Hi\r\n\r\nHi\r\n".encode())
    assert (ADA.encode() in by_recipients[KIM,], b"X-Order: 7" in by_recipients[KIM,]) == (False, True)


def test_bounces_go_to_a_return_path_only_if_it_is_listed(api, server, deliver):
    for return_path in ADA, "Bounces@team.example":
        deliver(to=KIM, returnPath=return_path)

    assert [email.sender for email in server.received] == [SENDER, "Bounces@team.example"]


def test_a_tenant_needs_no_provider_and_a_retry_never_sends_what_was_captured(api, smtp, deliver, worker):
    captured, mixed = deliver(to="bounce@notifykit.test", **FROM), deliver(to=[ADA, KIM], **FROM)
    assert (captured["status"], captured["events"], api.get("/suppressions").data["data"]) == ("completed", [], [])
    assert (mixed["errorCode"], statuses(mixed)) == ("no_provider", {ADA: "captured", KIM: "failed"})

    api.patch("/settings", {"onlyDeliverTo": None})
    assert api.post("/notifications/email", {"to": ADA, "subject": "Hi", "text": "Hi", **FROM}).status_code == 400
    api.post("/providers", smtp.provider)
    api.post(f"/notifications/jobs/{mixed['id']}/retry")
    worker.drain()

    assert [email.recipients for email in smtp.received] == [[KIM]]


@pytest.mark.both_setups
def test_a_recipient_who_leaves_the_list_between_tries_is_captured_too(api, server, deliver, worker):
    server.refuse(KIM, "451 4.7.1 Greylisted")
    job_id = deliver(to=[ADA, KIM], maxAttempts=1)["id"]

    api.patch("/settings", {"onlyDeliverTo": []})
    api.post(f"/notifications/jobs/{job_id}/retry")
    worker.drain()

    assert (statuses(api.job(job_id)), inbox(api)) == ({ADA: "captured", KIM: "captured"}, [job_id])


def test_a_suppressed_address_is_skipped_whether_or_not_it_is_listed(api, server, deliver):
    for address in KIM, "bob@example.com":
        api.post("/suppressions", {"email": address})

    alone, mixed = deliver(to="bob@example.com"), deliver(to=[KIM, "bob@example.com", ADA])

    assert (alone["errorCode"], mixed["status"], inbox(api)) == ("suppressed", "completed", [mixed["id"]])
    assert (statuses(mixed), server.received) == (
        {KIM: "suppressed", "bob@example.com": "suppressed", ADA: "captured"},
        [],
    )


def test_a_provider_that_is_down_holds_only_the_listed_and_its_health_is_untouched(api, server, simulation):
    server.switch_off()
    listed = api.send_email(to=KIM)["jobId"]
    simulation.run(minutes=10)
    before = list(Provider.objects.values())

    captured = api.send_email(to=ADA)["jobId"]
    simulation.work()

    assert [api.job(job_id)["status"] for job_id in (listed, captured)] == ["pending", "completed"]
    assert list(Provider.objects.values()) == before


def test_a_campaign_is_bound_and_a_second_upload_says_where_it_went(api, mailer, upload, worker):
    upload(people(2) + f"{KIM},Kim\n")
    worker.drain()

    assert (copies_at(mailer), len(inbox(api))) == ([[KIM]], 2)
    assert upload(people(1)).data["skipped"][0]["message"].endswith("went to the test inbox")


def test_an_erasure_removes_the_captured_copy(api, server, deliver):
    deliver(to=[ADA, KIM])

    api.post("/erasures", {"email": ADA})

    assert tables_with(ADA) == set()


def test_the_platforms_mail_to_an_owner_is_not_bound(make_api, smtp, worker):
    operator = make_api(tenant=platform())
    operator.post("/providers", smtp.provider)
    operator.put("/sender", FROM)

    send_mail("Your endpoint is down", "Hello", None, ["owner@example.com"])
    worker.drain()

    assert [email.recipients for email in smtp.received] == [["owner@example.com"]]
