import pytest

from tests.support.feeds import Reader
from tests.support.people import add_subscriber
from tests.support.workflows import add_templates


@pytest.fixture
def api(api):
    """A client whose tenant has the usual templates, and the subscriber `ada`."""
    add_templates(api)
    add_subscriber(api, name="Ada")
    return api


@pytest.fixture
def bodies(api):
    """Return a function that lists the bodies in a subscriber's feed, oldest first."""
    return lambda subscriber="ada": [item["body"] for item in Reader(api, subscriber).items("limit=100")][::-1]
