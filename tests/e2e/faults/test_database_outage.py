import resource
import time

import psycopg
import pytest

from tests.e2e.faults.audit import audit, audit_order
from tests.e2e.faults.site import LEASE_SECONDS, NewLines, hold_sends

ROOM_FOR_THE_LOG = 64 * 1024  # The database's files are far larger already.


@pytest.mark.only_on("production")
def test_postgresql_stopped_for_longer_than_a_lease_loses_nothing_and_repeats_nothing(site, ledger):
    first = site.deployment.worker
    rival = site.deployment.add_worker()  # Each could take the other's jobs.
    log = NewLines(first, rival, site.deployment.server)
    hold_sends(ledger.receiver)

    site.postgres.stop()
    try:
        stopped = time.monotonic()
        ledger.receiver.release()
        time.sleep(LEASE_SECONDS * 1.2)
        ledger.wait_for_replies(503, count=1)
        assert {entry.status for entry in ledger.since(stopped)} == {503}
        assert site.api.get("/health").status_code == 503
    finally:
        site.postgres.start()
    ledger.flow()

    audit(ledger)
    audit_order(ledger)
    assert ledger.statuses == {202, 503}
    assert rival.stop() == 0
    log.assert_calm()


@pytest.mark.only_on("production")
def test_postgresql_that_comes_back_read_only_counts_as_unavailable(site, ledger):
    database = site.deployment.env["DATABASE_URL"].rpartition("/")[2]
    log = NewLines(site.deployment.worker, site.deployment.server)
    hold_sends(ledger.receiver)

    with psycopg.connect(site.postgres.url(), autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {database} SET default_transaction_read_only = on")
        try:
            admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [database])
            ledger.receiver.release()
            ledger.wait_for_replies(503)
        finally:
            admin.execute(f"ALTER DATABASE {database} RESET default_transaction_read_only")
    ledger.flow()

    audit(ledger)
    assert ledger.statuses == {202, 503}
    log.assert_calm()


@pytest.mark.only_on("embedded")
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Only Linux can limit a running process")
def test_a_full_disk_refuses_new_jobs_keeps_the_rest_and_recovers(site, ledger, wait_until):
    process, unused_key = site.deployment.server, site.deployment.create_tenant("Globex")
    log = NewLines(process)
    hold_sends(ledger.receiver)

    before = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (len(process.log.encode()) + ROOM_FOR_THE_LOG, before[1]))
    try:
        ledger.wait_for_replies(503)
        ledger.receiver.release()
        wait_until(lambda: site.api.get("/health").status_code == 503)
        time.sleep(LEASE_SECONDS * 1.2)
        assert unused_key.get("/notifications/jobs").status_code == 200
    finally:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, before)
    ledger.flow()

    audit(ledger)
    audit_order(ledger)
    assert ledger.statuses == {202, 503}
    assert set(ledger.jobs()) == {entry.job_id for entry in ledger.accepted}  # A 503 stored nothing.
    assert site.api.get("/health").status_code == 200
    log.assert_calm()
