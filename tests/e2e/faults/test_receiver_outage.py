import time

import pytest

from tests.e2e.faults.audit import audit, audit_attempts, audit_order
from tests.e2e.faults.site import THREE_ATTEMPTS_SECONDS, NewLines

pytestmark = pytest.mark.both_setups

OUTAGE_SECONDS = 10 * THREE_ATTEMPTS_SECONDS


def test_jobs_wait_out_a_long_outage_say_why_and_then_arrive_once(site, ledger, wait_until):
    log = NewLines(site.deployment.worker)

    ledger.receiver.switch_off()
    gone = time.monotonic()
    time.sleep(OUTAGE_SECONDS)
    wait_until(lambda: len(ledger.since(gone)) >= ledger.stride or ledger.is_far_ahead(), timeout=ledger.patience)
    entries = ledger.since(gone)
    jobs = ledger.jobs()
    ledger.receiver.switch_on()
    ledger.flow()

    held = [jobs[entry.job_id] for entry in entries]
    assert {(job["status"], job["attempts"]) for job in held} <= {("pending", 0), ("processing", 0)}
    pending = [job for job in held if job["status"] == "pending"]
    for job in pending:
        if not (job["orderingKey"] and job["waiting"]["reason"] == "ordering"):
            assert job["waiting"]["reason"] == "destination_down", job
            assert "connection refused" in job["waiting"]["detail"], job
    assert "destination_down" in {job["waiting"]["reason"] for job in pending}

    audit(ledger)
    audit_order(ledger)
    audit_attempts(ledger)
    assert ledger.statuses == {202}
    assert "Traceback" not in str(log)
