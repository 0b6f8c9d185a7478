import pytest
from django.core.mail import send_mail
from django.test import Client

from jobs.models import Content, Job
from tenants.lifecycle import platform
from tenants.models import User

SENDER = "NotifyKit <mail@platform.example>"
CODE = "Your code is 482913"


@pytest.fixture
def platform_smtp(make_api, smtp, settings):
    settings.ALLOWED_NETWORKS = []  # The operator's own server needs no allowance.
    api = make_api(tenant=platform())
    assert api.post("/providers", smtp.provider).status_code == 201
    api.put("/sender", {"from": SENDER})
    return smtp


def test_platform_mail_is_critical_stored_encrypted_and_erased_when_it_ends(platform_smtp, worker):
    send_mail("Sign in", CODE, None, ["ada@example.com"], html_message=f"<p>{CODE}</p>")
    assert b"482913" not in bytes(Content.objects.get().body)
    assert (Job.objects.get().priority, Job.objects.get().lane.queue) == (1, "platform")

    worker.drain()

    [received] = platform_smtp.received
    assert (received.message["From"], CODE in received.part("plain")) == (SENDER, True)
    assert not Content.objects.exists()


def test_without_a_provider_platform_mail_goes_to_an_inbox_and_the_admin_says_so(client, worker):
    client.force_login(User.objects.create_superuser("ops@example.com"))
    send_mail("Sign in", CODE, None, ["ada@example.com"])
    worker.drain()

    assert "until it has a provider" in client.get("/admin/emails/platformmessage/").text
    assert CODE in client.get(f"/admin/emails/platformmessage/{Job.objects.get().id}/change/").text


def test_the_free_plan_sends_from_the_platform_and_as_nobody_else(platform_smtp, make_api, post_email, worker):
    api = make_api(plan="free")
    for sender in "ceo@bank.example", "Your Bank <mail@platform.example>":
        assert post_email(api, **{"from": sender}).status_code == 403

    job_id = api.send_email(replyTo="help@shop.example")["jobId"]
    worker.drain()

    [received] = platform_smtp.received
    assert (received.message["From"], received.message["Reply-To"]) == (SENDER, "help@shop.example")
    assert api.job(job_id)["status"] == "completed"


def test_it_waits_out_an_outage_unless_it_is_a_sign_in_code(make_api, smtp, simulation):
    api = make_api(tenant=platform())
    api.post("/providers", smtp.provider)
    api.put("/sender", {"from": "mail@platform.example"})
    smtp.switch_off()
    User.objects.create_user("ada@example.com", "correct horse battery")
    Client().post("/accounts/password/reset/", {"email": "ada@example.com"})
    send_mail("Your invoice", "Hello", None, ["ada@example.com"])

    simulation.run(minutes=14)
    assert Job.objects.filter(finished_at=None).count() == 2
    simulation.run(hours=2)
    smtp.switch_on()
    simulation.run(minutes=1)

    assert [sent.message["Subject"] for sent in smtp.received] == ["Your invoice"]
    assert Job.objects.get(state="failed").error_code == "expired"
