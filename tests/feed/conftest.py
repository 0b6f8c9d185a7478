import pytest

from tests.support.feeds import Reader
from tests.support.people import add_subscriber


@pytest.fixture
def ada(api):
    add_subscriber(api)
    return Reader(api)


@pytest.fixture
def fill(api, ada, send_batch, worker):
    """Return a function that delivers items with these titles, in order, and returns their ids."""

    def fill(*titles, subscriber="ada", **fields):
        usual = {"type": "feed", "subscriber": subscriber, "orderingKey": "in-order", **fields}
        ids = send_batch(api, [usual | {"title": title} for title in titles])
        worker.drain()
        return ids

    return fill
