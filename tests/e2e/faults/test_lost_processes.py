import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.faults.audit import audit, audit_order, story_of
from tests.e2e.faults.ledger import PATIENCE
from tests.e2e.faults.receivers import id_of
from tests.e2e.faults.site import LEASE_SECONDS, hold_sends
from tests.e2e.faults.stall import stalling_jobs

pytestmark = pytest.mark.both_setups


def test_killing_the_process_that_sends_loses_nothing_and_repeats_only_what_was_in_flight(site, ledger, production):
    deployment = site.deployment
    held = set(map(id_of, hold_sends(ledger.receiver)))

    deployment.worker.kill()
    ledger.receiver.release()
    if production:
        ledger.wait_for_replies(202)  # By now PostgreSQL has finished any commit that the worker had asked for.
    in_doubt = site.in_flight()
    deployment.worker = deployment.add_worker() if production else deployment.start()
    ledger.flow()

    duplicates = audit(ledger, in_doubt=in_doubt)
    audit_order(ledger)
    assert held <= in_doubt
    assert held <= duplicates | set(ledger.jobs("failed"))
    assert ledger.statuses == ({202} if production else {202, None})


@pytest.mark.only_on("production")
def test_killing_the_web_process_loses_nothing_that_got_a_202(site, ledger):
    site.kill_server()
    ledger.wait_for_replies(None)
    site.deployment.server = site.deployment.add_web()
    ledger.flow()

    audit(ledger)
    audit_order(ledger)
    assert ledger.statuses == {202, None}


def test_a_batch_that_a_kill_cuts_off_leaves_none_of_its_jobs(site, ledger, production):
    deployment, key = site.deployment, f"{ledger.campaign}/last"
    with ThreadPoolExecutor() as pool, stalling_jobs(site, key) as wait_for_the_batch:
        sending = pool.submit(ledger.send_batch, "cut", [{}] * 150 + [{"ordering_key": key}])
        wait_for_the_batch()
        site.kill_server()
    in_doubt = () if production else site.in_flight()
    deployment.server = deployment.add_web() if production else deployment.start()
    ledger.flow()

    audit(ledger, in_doubt=in_doubt)
    assert {entry.status for entry in sending.result()} == {None}
    assert key not in {job["orderingKey"] for job in ledger.jobs().values()}
    assert [arrival for arrival in ledger.receiver.arrivals if arrival.name.startswith("cut")] == []


@pytest.mark.only_on("production")
def test_a_worker_told_to_stop_keeps_its_jobs_until_it_has_recorded_them(site, ledger):
    leaving = site.deployment.worker
    hold_sends(ledger.receiver)

    leaving.signal(signal.SIGTERM)
    site.deployment.worker = site.deployment.add_worker()
    time.sleep(LEASE_SECONDS * 1.5)  # The successor would take the jobs now, were their leases not renewed.
    assert leaving.is_running
    ledger.receiver.release()

    assert leaving.wait() == 0
    ledger.flow()
    audit(ledger)
    audit_order(ledger)


@pytest.mark.only_on("production")
def test_a_worker_frozen_past_its_lease_overwrites_nothing_when_it_wakes(site, ledger, wait_until):
    sleeper, successor_may_finish, frozen = site.deployment.worker, threading.Event(), threading.Event()
    first_copies, slow_copies = [], []

    def respond(request):
        name = request.json()["name"]
        if not name.startswith("held"):
            return 200
        if not frozen.is_set():
            first_copies.append(request)
            frozen.wait(PATIENCE)
            return 400  # The sleeper wakes to this, and would fail the job.
        if name == "held/slow":
            slow_copies.append(request)
            successor_may_finish.wait(2 * PATIENCE)
        return 200

    ledger.receiver.respond = respond
    quick, slow = ledger.send("held/quick").job_id, ledger.send("held/slow").job_id
    wait_until(lambda: len(first_copies) == 2)
    sleeper.signal(signal.SIGSTOP)
    try:
        frozen.set()
        ledger.wait_for_replies(202, count=1)
        in_doubt = site.in_flight()
        site.deployment.worker = site.deployment.add_worker()
        wait_until(lambda: slow_copies, timeout=PATIENCE)
        ledger.settle(but=[slow])
        audit_order(ledger)
        recorded = {job_id: site.api.job(job_id) for job_id in in_doubt}

        sleeper.signal(signal.SIGCONT)
        assert sleeper.stop() == 0  # It records all that it holds before it exits.

        assert {job_id: site.api.job(job_id) for job_id in in_doubt} == recorded
        assert [recorded[job_id]["status"] for job_id in (quick, slow)] == ["completed", "processing"]
    finally:
        sleeper.kill()
        successor_may_finish.set()
    audit(ledger, in_doubt=in_doubt)
    for job_id in quick, slow:
        assert story_of(ledger, job_id) == [("worker_lost", True), (None, False)]
