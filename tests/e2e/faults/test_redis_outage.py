import statistics
import time

import pytest

from tests.e2e.faults.audit import audit, audit_order
from tests.e2e.faults.ledger import PATIENCE
from tests.e2e.faults.site import NewLines

pytestmark = pytest.mark.only_on("production")

FAULTS = {
    "flushed": (lambda redis: redis.flush(), lambda redis: None, "Redis has lost its data"),
    "killed": (lambda redis: redis.process.kill(), lambda redis: redis.start(), "Redis is not answering"),
    "frozen": (lambda redis: redis.freeze(), lambda redis: redis.thaw(), "Redis is not answering"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_jobs_are_accepted_and_delivered_without_redis_and_the_operator_hears_once(site, ledger, fault, wait_until):
    strike, repair, alert = FAULTS[fault]
    log, earlier = NewLines(site.deployment.worker, site.deployment.server), len(site.slack.received)

    def news():
        lines = [line for post in site.slack.received[earlier:] for line in post.json()["text"].splitlines()]
        return [line.partition(".")[0] for line in lines if "Redis" in line]

    strike(site.redis)
    struck = time.monotonic()
    try:
        ledger.flow()
        wait_until(lambda: f"jobs.alerts: {alert}" in str(log), timeout=PATIENCE)
        waits = [entry.seconds for entry in ledger.requests_since(struck)]
    finally:
        repair(site.redis)

    with site.redis.client() as redis:
        redis.config_resetstat()
        wait_until(lambda: "cmdstat_lpush" in redis.info("commandstats"))  # Tickets are published again,
        audit(ledger)
        wait_until(lambda: not list(redis.scan_iter(_type="list")))  # and the worker takes them.
    audit_order(ledger)
    wait_until(lambda: len(news()) >= 2, timeout=PATIENCE, describe=news)

    assert news() == [alert, "All clear: Redis is working again"]
    assert ledger.statuses == {202}
    print(f"With Redis {fault}, the slowest of {len(waits)} replies took {max(waits):.2f} s")
    assert statistics.median(waits) < 1  # Not the slowest few, which a busy machine can delay by chance.
    log.assert_calm()
