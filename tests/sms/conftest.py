import pytest

from sms import cap
from tests.support.client import Api

ADA = "+447400123456"
PUBLIC_URL = "https://notify.shop.example"


@pytest.fixture(autouse=True)
def public(settings, monkeypatch):
    """Set NOTIFYKIT_URL. The test client still comes by a local name."""
    monkeypatch.setattr("notifykit.core.middleware.LOCAL_NAMES", ["testserver"])
    settings.PUBLIC_URL = settings.CONFIGURED_URL = PUBLIC_URL
    yield
    cap.to_notify.clear()


def connect(api, *carriers):
    for carrier in carriers:
        assert (reply := api.post("/providers", carrier.provider | carrier.event_fields)).status_code == 201, reply


def offer(api, **fields):
    usual = {"to": None if "subscriber" in fields else ADA, "text": None if "template" in fields else "Hello"}
    return api.post("/notifications/sms", usual | fields)


def queue(api, **fields):
    reply = offer(api, **fields)
    assert reply.status_code == 202, reply
    return reply.data["jobId"]


def post(callback):
    """Post a callback as its provider would, and return the reply."""
    path = callback.url.removeprefix(f"{PUBLIC_URL}/api/v1")
    return Api(None).post(path, raw=callback.body, headers=callback.headers)


def blocks(api):
    return sorted(entry["reason"] for entry in api.get("/suppressions?channel=sms").data["data"])


@pytest.fixture
def send(api, worker):
    """Return a function that sends an SMS, and returns its job once that has been tried."""

    def send(client=api, **fields):
        job_id = queue(client, **fields)
        worker.drain()
        return client.job(job_id)

    return send
