"""The fixtures of the SMS providers."""

import pytest

from tests.support.vendors import fixture_for
from tests.support.vendors.telnyx import FakeTelnyx
from tests.support.vendors.twilio import FakeTwilio

twilio = fixture_for("twilio", FakeTwilio)
telnyx = fixture_for("telnyx", FakeTelnyx)


@pytest.fixture(params=["twilio", "telnyx"])
def carrier(request):
    """Each SMS provider."""
    return request.getfixturevalue(request.param)
