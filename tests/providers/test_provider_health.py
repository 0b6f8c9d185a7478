import pytest
from django.utils import timezone

from emails.message import Email
from emails.models import PlatformMessage
from jobs.content import captured_parts
from jobs.models import Alert, Job
from providers.models import Provider
from tenants.models import Member, User
from tests.support.vendors import connect

pytestmark = pytest.mark.both_setups

SENDER = {"from": "billing@shop.example"}


@pytest.fixture
def pair(api, sendgrid, resend):
    Member.objects.create(tenant=api.tenant, user=User.objects.create_user("owner@shop.example"), role="owner")
    connect(api, sendgrid)
    connect(api, resend)
    api.put("/sender", SENDER)


def tried(job):
    return [log["usedProvider"] for log in job["deliveryLogs"]]


def shown(api, provider_type):
    return next(provider for provider in api.get("/providers").data["data"] if provider["type"] == provider_type)


def notices():
    return [Email.from_bytes(captured_parts(message).body) for message in PlatformMessage.objects.all()]


def test_a_provider_that_keeps_failing_is_tried_last_until_a_probe_gets_through(api, pair, sendgrid, deliver):
    sendgrid.reply_with(503)
    assert [tried(deliver()) for _ in range(4)] == [["SENDGRID", "RESEND"]] * 3 + [["RESEND"]]
    assert shown(api, "SENDGRID")["status"] == "failing"

    sendgrid.recover()
    Provider.objects.update(probe_at=timezone.now())

    assert [tried(deliver()) for _ in range(2)] == [["SENDGRID"]] * 2
    assert shown(api, "SENDGRID")["status"] == "ok"


def test_of_the_emails_that_wait_only_one_is_the_probe(api, pair, sendgrid, worker):
    sendgrid.reply_with(503)
    Provider.objects.filter(type="SENDGRID").update(failures=3, probe_at=timezone.now())
    for _ in range(8):
        api.send_email()
    worker.drain()

    assert len(sendgrid.sends) == 1


@pytest.mark.parametrize(("fault", "code"), [("revoke_keys", "provider_refused"), ("spend_quota", "quota_spent")])
def test_trouble_that_failover_hides_is_told_once(api, pair, sendgrid, resend, slack, worker, fault, code):
    slack.reply_with(500)  # So that the alerts stay to be counted.
    getattr(sendgrid, fault)()
    for _ in range(10):
        api.send_email()
    worker.drain()

    [notice], [problem] = notices(), shown(api, "SENDGRID")["problems"]
    assert len(resend.received) == 10
    assert (notice.to[0].address, notice.subject) == ("owner@shop.example", "SendGrid cannot send email for Acme")
    assert problem["code"] == code
    assert problem["message"] in notice.text
    assert [code in alert.subject for alert in Alert.objects.all()] == [True]


def test_a_new_key_clears_the_problem(api, pair, sendgrid, deliver):
    sendgrid.revoke_keys()
    deliver()

    assert api.patch("/providers/sendgrid", {"apiKey": sendgrid.new_key()}).data["problems"] == []


def test_a_fallback_that_does_not_know_the_domain_is_left_out_and_flagged(api, sendgrid, resend, deliver):
    connect(api, sendgrid)
    api.post("/providers", resend.provider)
    api.post("/domains", {"domain": "shop.example"})
    sendgrid.reply_with(503, "ok")

    assert tried(deliver(**SENDER)) == ["SENDGRID", "SENDGRID"]
    [problem] = shown(api, "RESEND")["problems"]
    assert problem["code"] == "domain_unverified"
    assert "shop.example" in problem["message"]


def test_a_rate_limit_fails_nothing_spends_nothing_and_lets_critical_mail_go_first(api, resend, worker, wait_until):
    connect(api, resend)
    resend.limit_rate(10)
    email = {"type": "email", "to": "ada@example.com", "subject": "Bulk", "text": "Hi", "maxAttempts": 1, **SENDER}
    api.post("/notifications/batch", {"notifications": [email] * 50})
    worker.start()
    wait_until(lambda: len(resend.received) >= 5)

    api.send_email(subject="Critical", priority=1, **SENDER)
    before = len(resend.received)
    worker.drain()

    assert set(Job.objects.values_list("state", "attempts")) == {("completed", 1)}
    assert [sent.subject for sent in resend.received].index("Critical") < before + 20
    assert len(resend.sends) < 2 * len(resend.received) == 102


def test_resend_is_asked_again_before_another_provider_is(api, pair, sendgrid, resend, deliver):
    resend.reply_with(None, "ok")

    job = deliver(provider="RESEND", fallback="SENDGRID")

    assert (job["status"], job["attempts"], tried(job)) == ("completed", 1, ["RESEND", "RESEND"])
    assert (len(resend.received), sendgrid.received) == (1, [])
