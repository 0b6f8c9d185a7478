"""The limit on replies that Discord counts against our IP address."""

import pytest

from chat import refusals
from chat.models import DiscordRefusal
from tests.support.receiver import Reply

pytestmark = pytest.mark.both_setups


@pytest.fixture
def discord(make_chat, monkeypatch):
    for name, value in {"MAX_FOR_TENANT": 3, "CROWDED": 4, "MAX_FOR_TENANT_IF_CROWDED": 1, "MAX_IN_ALL": 6}.items():
        monkeypatch.setattr(refusals, name, value)
    return make_chat("discord")


@pytest.fixture
def reaches(discord, send, simulation):
    """Return a function that posts to a new room, which answers with a status, and says whether Discord was called."""

    def reaches(client, status=200):
        discord.reply_at(url := discord.add_room(discord.host), Reply(status, {"Retry-After": 3000}))
        before = len(discord.requests)
        send(url, client)
        simulation.work()
        return len(discord.requests) > before

    return reaches


def test_a_tenant_with_many_bad_rooms_waits_alone_and_loses_nothing(
    api, make_api, discord, url, send, reaches, simulation
):
    assert all(reaches(api, status) for status in (400, 404, 401, 403, 429))

    held, at_slack = send(discord.add_room(discord.host)), send(url)
    simulation.work()

    assert (discord.posts, api.job(held)["attempts"], api.job(at_slack)["status"]) == ([], 0, "completed")
    assert "Discord has refused too many of your messages" in str(api.job(held))
    assert reaches(make_api())

    simulation.skip(minutes=11)
    simulation.run(seconds=5)
    list(refusals.purge_discord_refusals())
    assert (api.job(held)["status"], discord.texts(), DiscordRefusal.objects.count()) == ("completed", ["Hello"], 0)


def test_many_tenants_together_stay_under_the_limit(make_api, reaches):
    first, second, third, fourth, last = (make_api() for _ in range(5))

    assert [reaches(first, 401) for _ in range(4)] == [True, True, True, False]
    for tenant in second, third, fourth:
        assert [reaches(tenant, 401) for _ in range(2)] == [True, False]
    assert not reaches(last)
