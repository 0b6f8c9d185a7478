import pytest

from tests.support.vendors import connect

SITE = "https://notify.example.com"


@pytest.fixture(autouse=True)
def public(settings, monkeypatch):
    """The test client still comes by a local name, which is always served."""
    monkeypatch.setattr("notifykit.core.middleware.LOCAL_NAMES", ["testserver"])
    settings.PUBLIC_URL = SITE


@pytest.fixture
def deliver(api, worker):
    def deliver(client=api, **fields):
        job_id = client.send_email(**{"from": "news@shop.example", "marketing": True} | fields)["jobId"]
        worker.drain()
        return client.job(job_id)

    return deliver


@pytest.fixture
def mailed(api, resend, deliver):
    """A marketing email's job, and the path of the link that its recipient got."""
    connect(api, resend)
    job = deliver(to="Ada <Ada@Example.com>")
    return job, resend.received[0].headers["List-Unsubscribe"].strip("<>").removeprefix(SITE)
