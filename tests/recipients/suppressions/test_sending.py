import pytest

from tests.support.suppressions import listed


@pytest.fixture(autouse=True)
def server(api, smtp):
    assert api.post("/providers", smtp.provider).status_code == 201
    assert api.put("/sender", {"from": "billing@shop.example"}).status_code == 200


def reached(smtp):
    return sorted(address for email in smtp.received for address in email.recipients)


def events_of(job):
    return [(event["type"], event["recipient"]) for event in job["events"]]


@pytest.mark.both_setups
def test_another_spelling_is_stopped_and_another_tag_is_not(api, smtp, worker):
    api.post("/suppressions", {"email": "kim+news@mail.example"})

    stopped = api.send_email(to="Kim <KIM+News@Mail.Example>")["jobId"]
    api.send_email(to="kim+bills@mail.example")
    worker.drain()

    job = api.job(stopped)
    assert (job["status"], job["errorCode"]) == ("failed", "suppressed")
    assert events_of(job) == [("failed", "kim+news@mail.example")]
    assert reached(smtp) == ["kim+bills@mail.example"]


def test_queued_mail_is_stopped_and_can_be_retried_once_the_address_is_removed(api, smtp, worker):
    job_id = api.send_email(to="kim@mail.example")["jobId"]
    api.post("/suppressions", {"email": "kim@mail.example"})
    worker.drain()
    assert reached(smtp) == []

    api.delete("/suppressions/kim@mail.example")
    api.post(f"/notifications/jobs/{job_id}/retry")
    worker.drain()

    assert reached(smtp) == ["kim@mail.example"]


@pytest.mark.parametrize("field", ["to", "cc", "bcc"])
def test_the_other_recipients_still_get_it(api, smtp, worker, field):
    recipients = {name: f"{name}@mail.example" for name in ("to", "cc", "bcc")}
    api.post("/suppressions", {"email": recipients[field]})

    job_id = api.send_email(**recipients)["jobId"]
    worker.drain()

    job = api.job(job_id)
    assert (job["status"], events_of(job)) == ("completed", [("failed", recipients.pop(field))])
    assert reached(smtp) == sorted(recipients.values())


def test_of_three_recipients_only_the_one_that_bounces_is_suppressed(api, smtp, worker):
    smtp.refuse("bob@mail.example")

    api.send_email(to=["ann@mail.example", "bob@mail.example", "cy@mail.example"])
    worker.drain()

    assert listed(api) == {"bob@mail.example": "hard_bounce"}


def test_neither_an_unsubscribe_nor_another_tenants_list_stops_an_invoice(api, make_api, smtp, worker):
    api.post("/suppressions", {"email": "kim@mail.example", "reason": "unsubscribe"})
    make_api().post("/suppressions", {"email": "kim@mail.example"})

    api.send_email(to="kim@mail.example")
    worker.drain()

    assert reached(smtp) == ["kim@mail.example"]
