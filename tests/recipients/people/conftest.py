import pytest

from tests.support.vendors import connect

SITE = "https://notify.example.com"


@pytest.fixture
def mailer(api, resend, settings, monkeypatch):
    """The provider of a tenant that can send marketing."""
    monkeypatch.setattr("notifykit.core.middleware.LOCAL_NAMES", ["testserver"])
    settings.PUBLIC_URL = SITE
    connect(api, resend)
    return resend


@pytest.fixture
def send(api, mailer):
    """Return a function that sends an email, by default to the subscriber `ada`, and returns the reply."""

    def send(client=api, **fields):
        whom = {} if "to" in fields else {"subscriber": "ada"}
        usual = {"from": "news@shop.example", "subject": "Hi", "text": "Hi", **whom}
        return client.post("/notifications/email", usual | fields)

    return send


@pytest.fixture
def deliver(api, send, worker):
    def deliver(client=api, **fields):
        job_id = send(client, **fields).data["jobId"]
        worker.drain()
        return client.job(job_id)

    return deliver
