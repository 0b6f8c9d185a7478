import pytest

EMAIL = {"from": "hi@shop.example", "to": "ada@example.com", "subject": "Hello", "body": "Hello"}


def test_a_pending_domain_is_refused_at_intake(api, connect, add, verify, sendgrid, worker):
    connect(sendgrid.provider)
    add()
    refused = api.post("/notifications/email", EMAIL)
    assert refused.status_code == 403
    assert b"shop.example is not verified at SENDGRID" in refused.content

    sendgrid.publish_dns("shop.example")
    verify()
    api.send_email(**EMAIL)
    worker.drain()
    assert len(sendgrid.received) == 1

    api.delete("/domains/shop.example")
    api.send_email(**EMAIL)
    worker.drain()
    assert len(sendgrid.received) == 1  # Deleting it here deleted it there, and SendGrid refused the sender.


def test_the_provider_judges_a_sender_whose_domain_was_never_added(api, vendor, worker):
    vendor.add_domain("gmail.example")  # As a single sender, a sender signature or resend.dev is known there.
    assert api.post("/providers", vendor.provider).data["managesDomains"]

    known, unknown = (api.send_email(**{"from": sender}) for sender in ("me@gmail.example", "me@other.example"))
    worker.drain()

    assert api.job(known["jobId"])["status"] == "completed"
    assert api.job(unknown["jobId"])["errorCode"] == "domain_unverified"


def test_a_domain_that_resend_is_checking_again_goes_on_sending(api, connect, add, verify, resend, worker):
    domain = resend.add_domain("shop.example")
    connect(resend.provider)
    add()
    domain.rechecking = True
    verify()

    api.send_email(**EMAIL)
    worker.drain()

    assert (api.get("/domains/shop.example").data["status"], len(resend.received)) == ("verified", 1)


@pytest.mark.parametrize(
    ("given", "sender"), [({"from": "hi@em.shop.example"}, "hi@shop.example"), ({}, "noreply@shop.example")]
)
def test_the_sender_follows_from_the_verified_domain(api, connect, add, smtp, worker, given, sender):
    connect(smtp.provider)
    add()

    api.send_email(**given)
    worker.drain()

    assert [one.sender for one in smtp.received] == [sender]


@pytest.mark.parametrize("remedy", ["verify", "delete"])
def test_failover_skips_and_flags_a_provider_until_it_is_mended(
    api, connect, add, verify, sendgrid, resend, worker, remedy
):
    def problems():
        return [problem["code"] for problem in api.get("/providers").data["data"][0]["problems"]]

    resend.add_domain("shop.example", verified=True)
    connect(sendgrid.provider, resend.provider)
    add()
    job_id = api.send_email(**EMAIL)["jobId"]
    worker.drain()
    assert [log["usedProvider"] for log in api.job(job_id)["deliveryLogs"]] == ["RESEND"]
    assert problems() == ["domain_unverified"]

    if remedy == "verify":
        sendgrid.publish_dns("shop.example")
        verify()
    else:
        api.delete("/domains/shop.example")

    assert problems() == []
