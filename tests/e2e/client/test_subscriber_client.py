"""The calls that take a subscriber's token, and those on the service itself."""

import pytest

from notifykit import __version__
from notifykit_client import ApiError, Feed, SubscriberClient

pytestmark = pytest.mark.only_on("embedded")


@pytest.fixture
def me(server, live, campaign):
    live.subscribers.save(campaign, email="ada@example.com")
    return SubscriberClient(server.url, live.subscribers.token(campaign, devices=True).token)


def test_a_subscriber_follows_and_marks_their_feed(me, live, campaign):
    states = me.follow()
    assert next(states).unread == 0
    item = live.send(Feed(subscriber=campaign, title="Hi")).job_id
    assert next(states).unread == 1
    states.close()

    assert [me.mark_read(item), me.mark_unread(item), me.archive(item)] == [0, 1, 0]
    assert (list(me.feed()), [each.title for each in me.feed(archived=True)]) == ([], ["Hi"])
    assert [me.unarchive(item), me.mark_all_read(up_to=item)] == [1, 0]


def test_a_subscriber_changes_their_preferences_and_devices(me, live, campaign):
    assert me.change_preferences(marketing={"email": False}) == me.preferences()
    assert live.subscribers.preferences(campaign).marketing == {"email": False}
    assert me.preferences().available["timeZone"] == "UTC"

    device = me.add_device(token="own")
    assert list(live.devices.list(campaign)) == [device]
    assert (me.remove_device(device.id), me.remove_device(token="own"), me.push_key()) == (True, False, None)


def test_only_a_real_token_is_taken(server, account):
    with pytest.raises(ValueError, match="An API key does not work"):
        SubscriberClient(server.url, account["apiKey"])
    with pytest.raises(ApiError, match="401"):
        next(SubscriberClient(server.url, "t" * 64).follow())


def test_the_service_reports_on_itself(live):
    live.service.ping()
    live.service.check_process()

    assert (live.service.info().version, live.service.health().database) == (__version__, "up")
