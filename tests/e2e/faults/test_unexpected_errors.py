import pytest

from jobs.channels import CHANNELS
from webhooks.channel import WebhookChannel

pytestmark = pytest.mark.both_setups

SECRET = "a customer's secret"


class FailsToSend(WebhookChannel):
    def send(self, parcel):
        if b"poison" in parcel.webhook.payload:
            raise ZeroDivisionError(SECRET)
        return super().send(parcel)


class FailsToPrepare(WebhookChannel):
    def prepare(self, tenant, deliveries):
        if any(b"poison" in delivery.body for delivery in deliveries):
            raise ZeroDivisionError(SECRET)
        return super().prepare(tenant, deliveries)


@pytest.mark.parametrize("channel", [FailsToSend, FailsToPrepare])
def test_a_job_that_raises_fails_with_a_reason_and_its_lane_goes_on(
    api, receiver, worker, monkeypatch, caplog, channel
):
    monkeypatch.setitem(CHANNELS, "webhook", channel())

    def send(name, **options):
        return api.send_webhook(url=receiver.url, payload={"name": name}, **options)["jobId"]

    poisoned = [send("poison", orderingKey="order-1"), *(send("poison") for _ in range(6))]
    sound = [send("behind", orderingKey="order-1"), send("beside")]
    worker.drain()

    assert sorted(request.json()["name"] for request in receiver.received) == ["behind", "beside"]
    assert {api.job(job_id)["status"] for job_id in sound} == {"completed"}
    for job in map(api.job, poisoned):
        assert (job["status"], job["errorCode"], job["attempts"]) == ("failed", "internal_error", 1)
        assert "ZeroDivisionError" in job["errorMessage"]
        assert job["id"] in caplog.text
        assert SECRET not in f"{job}{caplog.text}"
