import pytest

from tests.e2e.faults.audit import audit, audit_attempts, audit_order
from tests.e2e.faults.receivers import RateLimit
from tests.e2e.faults.site import NewLines, Site

pytestmark = pytest.mark.both_setups

HIGHEST_RATE = 100  # Any machine can send faster.


@pytest.fixture(scope="module")
def shared_site(request, tmp_path_factory):
    """A site with the default waits, because the receiver's second is not shortened as the other sites' waits are."""
    return Site(request, tmp_path_factory.mktemp("rate-limit"), NOTIFYKIT_RETRY_BASE_SECONDS=None)


@pytest.mark.parametrize("headers", [{"Retry-After": "1"}, {}], ids=["retry_after", "bare"])
def test_a_rate_limit_fails_no_job_spends_no_attempt_and_is_seldom_hit(site, ledger, headers):
    log, limit = NewLines(site.deployment.worker), RateLimit(min(ledger.stride, HIGHEST_RATE), headers)

    # With a backlog, the limit is reached however slowly this machine makes the load.
    ledger.receiver.hang()
    ledger.wait_for_jobs(2 * limit.rate)
    ledger.receiver.respond = limit
    ledger.receiver.release()
    ledger.wait_for_jobs(2 * limit.rate)

    audit(ledger)
    audit_order(ledger)
    audit_attempts(ledger)
    print(f"At {limit.rate} a second, {limit.refusals.total()} of {limit.requests.total()} requests were refused")
    assert limit.refusals
    # The first refusals are of a burst that left before the limit was known.
    later = [second for second in limit.requests if second > min(limit.refusals)]
    assert sum(limit.refusals[second] for second in later) < 0.2 * sum(limit.requests[second] for second in later)
    assert ledger.statuses == {202}
    assert "Traceback" not in str(log)
