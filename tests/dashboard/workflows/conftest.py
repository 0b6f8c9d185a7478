import pytest

from tests.support.people import add_subscriber
from tests.support.workflows import add_templates


@pytest.fixture
def api(api):
    """A client whose tenant has the usual templates, and the subscriber `ada`."""
    add_templates(api)
    add_subscriber(api, name="Ada")
    return api


@pytest.fixture
def member(make_pages):
    """A member who may not see content."""
    return make_pages("member@example.com", role="member")
