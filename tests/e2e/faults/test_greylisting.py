from contextlib import closing

import pytest

from tests.e2e.faults.audit import audit, audit_attempts, audit_order
from tests.e2e.faults.ledger import PATIENCE
from tests.e2e.faults.receivers import GreylistingServer
from tests.e2e.faults.site import THREE_ATTEMPTS_SECONDS, NewLines, authority

pytestmark = pytest.mark.both_setups


@pytest.fixture
def far_side(site):
    with closing(GreylistingServer(authority(), seconds=2 * THREE_ATTEMPTS_SECONDS)) as server:
        added = site.api.post("/providers", server.provider)
        assert added.status_code == 201, added
        yield server
        assert site.api.delete("/providers/smtp").status_code == 200


@pytest.fixture
def jobs(fewer_jobs):
    return fewer_jobs


def test_every_recipient_gets_every_email_once_though_some_are_greylisted(site, ledger, wait_until):
    log, server = NewLines(site.deployment.worker), ledger.receiver

    def split_emails():
        """Return the entries that the server has taken for only some of their recipients at once."""
        taken = {arrival.job_id: arrival.recipients for arrival in server.arrivals}
        return [one for one in ledger.accepted if one.job_id in taken and len(taken[one.job_id]) < len(one.recipients)]

    wait_until(lambda: any(entry.ordering_key for entry in split_emails()), timeout=PATIENCE)
    wait_until(lambda: any(entry.at_most_once for entry in split_emails()), timeout=PATIENCE)
    ledger.flow()

    audit(ledger)
    audit_order(ledger)
    audit_attempts(ledger)
    for entry in split_emails():
        shown = {one["address"]: one["status"] for one in site.api.job(entry.job_id)["recipients"]}
        assert shown == dict.fromkeys(entry.recipients, "sent")
    assert all(mail.encrypted for mail in server.received)
    assert ledger.statuses == {202}
    print(f"{len(split_emails())} went in several parts")
    assert "Traceback" not in str(log)
