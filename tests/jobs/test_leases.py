import time
from contextlib import ExitStack

import pytest
from django.db import connection

from jobs.channels import CHANNELS
from webhooks.channel import WebhookChannel

pytestmark = pytest.mark.both_setups


def test_a_job_is_postponed_when_a_stalled_worker_cannot_check_its_lease(api, receiver, worker, monkeypatch, settings):
    settings.LEASE_SECONDS = 2
    broken = ExitStack()

    def fail_once(execute, sql, params, many, context):
        broken.close()
        return execute("SELECT no_such_column FROM jobs_job", (), many, context)

    class StallsOnce(WebhookChannel):
        def prepare(self, tenant, deliveries):
            parcels = super().prepare(tenant, deliveries)
            if not deliveries[0].tried_before:
                time.sleep(settings.LEASE_SECONDS / 2)
                broken.enter_context(connection.execute_wrapper(fail_once))  # This thread's next query is the check.
            return parcels

    monkeypatch.setitem(CHANNELS, "webhook", StallsOnce())
    job_id = api.send_webhook(url=receiver.url, maxAttempts=1)["jobId"]
    worker.drain(timeout=15)

    job = api.job(job_id)
    assert (job["status"], job["attempts"]) == ("completed", 1)
    assert [log["errorCode"] for log in job["deliveryLogs"]] == ["server_busy", None]
    assert len(receiver.received) == 1
