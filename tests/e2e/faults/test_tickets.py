import pytest

from tests.e2e.faults.audit import audit, audit_order
from tests.e2e.faults.site import Site
from tests.e2e.faults.ticket_proxy import TicketProxy
from tests.support.servers import RedisServer

pytestmark = pytest.mark.only_on("production")


@pytest.fixture(scope="module")
def proxy():
    with RedisServer() as redis:
        proxy = TicketProxy(redis.port)
        yield proxy
        proxy.close()


@pytest.fixture(scope="module")
def site(request, tmp_path_factory, proxy):
    site = Site(request, tmp_path_factory.mktemp("tickets"), REDIS_URL=proxy.url)
    site.deployment.add_worker()  # Two workers get copies of one ticket.
    return site


@pytest.mark.parametrize("copies", [3, 0], ids=["repeated", "dropped"])
def test_each_job_arrives_once_whatever_becomes_of_its_ticket(proxy, ledger, copies, wait_until):
    proxy.copies, proxy.tickets = copies, 0
    try:
        ledger.flow()
        wait_until(lambda: proxy.tickets >= 3)
        audit(ledger)
    finally:
        proxy.copies = 1
    audit_order(ledger)
