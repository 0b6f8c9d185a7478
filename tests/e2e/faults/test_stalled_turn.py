import time

import pytest
from django.db import transaction
from django.utils import timezone

from jobs.channels import CHANNELS
from jobs.engine import leases
from jobs.models import Job
from webhooks.channel import WebhookChannel

pytestmark = pytest.mark.both_setups


def test_a_worker_that_lost_a_job_before_it_could_send_it_does_not_send_it(
    api, receiver, worker, monkeypatch, settings
):
    """A signal cannot be aimed between a claim and its send, so the channel stalls there and plays the other worker."""
    settings.LEASE_SECONDS = 0.5

    class StallsOnce(WebhookChannel):
        def prepare(self, tenant, deliveries):
            if not deliveries[0].tried_before:
                time.sleep(settings.LEASE_SECONDS)
                with transaction.atomic():
                    Job.objects.update(lease_until=timezone.now())
                    leases.take_back()
            return super().prepare(tenant, deliveries)

    monkeypatch.setitem(CHANNELS, "webhook", StallsOnce())
    job_id = api.send_webhook(url=receiver.url)["jobId"]
    worker.drain()

    assert [log["errorCode"] for log in api.job(job_id)["deliveryLogs"]] == ["worker_lost", None]
    assert len(receiver.received) == 1
