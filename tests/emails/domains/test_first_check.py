"""A send-only key is changed to a full one while mail is queued."""

import pytest
from django.utils import timezone

from emails.models import Registration
from jobs.models import Window


@pytest.fixture
def queued(api, connect, add, resend):
    resend.add_domain("shop.example", verified=True)
    connect(resend.send_only_provider)
    add()
    return api.send_email(**{"from": "hi@shop.example"})["jobId"]


@pytest.fixture
def no_time_to_check():
    """Check no domain until the yielded function is called, as for a tenant with more than one request can check."""
    with pytest.MonkeyPatch.context() as patch:  # The `monkeypatch` fixture would undo the fake's address too.
        patch.setattr("emails.domains.checks.REQUEST_SECONDS", 0)
        patch.setattr("emails.domains.checks.take_next", lambda busy: None)
        yield patch.undo


def test_mail_waits_for_the_first_check(api, queued, resend, no_time_to_check, verify, worker, wait_until):
    api.patch("/providers/RESEND", resend.provider)
    later = api.send_email(**{"from": "hi@shop.example"})["jobId"]

    worker.start()
    wait_until(lambda: Window.objects.filter(last_error__contains="yet to say whether shop.example").exists())
    assert api.get("/providers").data["data"][0]["problems"] == []
    no_time_to_check()
    verify()

    wait_until(lambda: api.job(queued)["status"] == api.job(later)["status"] == "completed")


def test_a_first_check_that_gets_no_answer_is_not_taken_for_a_no(api, queued, resend, no_time_to_check, simulation):
    api.patch("/providers/RESEND", resend.provider)
    Registration.objects.update(checked_at=timezone.now(), problem="Resend could not be reached")

    simulation.run(minutes=20)

    assert api.job(queued)["status"] == "pending"
    assert "yet to say whether shop.example is verified. Resend could not be reached" in str(api.job(queued))
    assert api.get("/providers").data["data"][0]["problems"] == []
