"""Rooms' rates and failures."""

import threading

import pytest

from chat.services import SERVICES
from jobs import outcomes
from jobs.engine.windows import forget_idle_windows
from jobs.models import Window
from tests.support.receiver import Reply
from tests.support.vendors.base import answer


def chats(urls, **fields):
    return [{"type": "chat", "url": url, "text": f"Message {n}", **fields} for n, url in enumerate(urls)]


def test_a_room_is_kept_to_its_services_rate_and_holds_no_other(api, any_chat, send_batch, simulation):
    busy, quiet = any_chat.add_room(any_chat.host), any_chat.add_room(any_chat.host)
    *_, last, other = send_batch(api, chats([busy] * 35 + [quiet]))

    simulation.work()
    assert api.job(other)["status"] == "completed"
    assert "rate limit" in str(api.job(last)["waiting"])

    simulation.run(seconds=80)
    assert len(set(any_chat.texts())) == len(any_chat.requests) == 36


def test_another_host_is_not_slowed_until_it_asks(api, fake, send_batch, simulation):
    relay, fake.limits = fake.add_room(), ()
    send_batch(api, chats([relay] * 20, service="slack"))
    simulation.work()
    assert len(fake.posts) == 20

    fake.limits = ((25, 30),)
    send_batch(api, chats([relay] * 10, service="slack"))
    simulation.run(seconds=120)
    assert len(fake.posts) == 30


def test_a_fractional_retry_after_is_obeyed(api, make_chat, send, simulation):
    discord = make_chat("discord")
    discord.reply_at(url := discord.add_room(discord.host), discord.too_many(7.5))
    job_id = send(url)
    simulation.work()
    discord.trouble.clear()

    simulation.run(seconds=7.2)
    assert len(discord.requests) == 1
    simulation.run(seconds=2)
    assert (api.job(job_id)["status"], api.job(job_id)["attempts"]) == ("completed", 1)


def test_an_idle_rooms_window_is_forgotten(url, send, simulation):
    send(url)
    simulation.work()
    assert Window.objects.get().limit_count

    simulation.skip(days=31)
    list(forget_idle_windows())

    assert not Window.objects.exists()


def test_a_slow_or_dead_room_holds_no_other(api, fake, url, send, send_batch, worker):
    slow, dead, release = fake.add_room(fake.host), fake.add_room(fake.host), threading.Event()
    fake.reply_at(slow, lambda request: release.wait(20) and Reply(200))
    fake.reply_at(dead, Reply(503))
    stuck = send_batch(api, chats([slow, dead] * 8))
    worker.start()
    fake.server.wait_for(4)

    try:
        api.wait_for(send(url))
        assert not {api.job(job_id)["status"] for job_id in stuck} & {"completed", "failed"}
    finally:
        release.set()


@pytest.mark.both_setups
def test_a_room_that_is_gone_is_suppressed_until_that_is_lifted(api, any_chat, send, add, receiver, simulation):
    add(types=["chat.failed"])
    any_chat.reply_at(url := any_chat.add_room(any_chat.host), any_chat.gone)
    first = send(url)
    simulation.work()
    second = send(url)
    simulation.work()

    room = api.job(first)["destination"]
    assert [api.job(job_id)["errorCode"] for job_id in (first, second)] == ["room_gone", "suppressed"]
    assert len(any_chat.requests) == 1
    assert [request.json()["data"]["recipient"] for request in receiver.received] == [room, room]

    any_chat.trouble.clear()
    assert api.delete(f"/suppressions/{room}?channel=chat").status_code == 200
    api.post(f"/notifications/jobs/{first}/retry")
    simulation.work()
    assert any_chat.texts() == ["Hello"]


@pytest.mark.parametrize(
    ("name", "reply", "blame", "code"),
    [
        ("slack", Reply(400, body="invalid_payload"), outcomes.Rejected, "http_400"),
        ("slack", Reply(404, body="no_service"), outcomes.Rejected, "room_gone"),
        ("slack", Reply(403, body="action_prohibited"), outcomes.AccountFault, "room_refused"),
        ("slack", Reply(404, body="<html>Not found</html>"), outcomes.AccountFault, "room_refused"),
        ("slack", Reply(500, body="rollup_error"), outcomes.Unknown, "http_500"),
        ("slack", Reply(500, body=b"\x1f\x8b\x00\xff"), outcomes.TryLater, "http_500"),
        ("slack", Reply(503), outcomes.Outage, "http_503"),
        ("slack", Reply(302, {"Location": "/elsewhere"}), outcomes.Rejected, "http_302"),
        ("slack", lambda request: None, outcomes.Unknown, "no_reply"),
        ("discord", answer(400, {"code": 50035}), outcomes.Rejected, "http_400"),
        ("discord", answer(401, {"code": 50027}), outcomes.Rejected, "room_gone"),
        ("discord", Reply(403, body="error code: 1020"), outcomes.AccountFault, "room_refused"),
        ("discord", Reply(429, body='{"retry_after": "soon"}'), outcomes.Throttled, "http_429"),
        ("discord", Reply(502, body="[" * 50_000), outcomes.Outage, "http_502"),
        (
            "teams",
            answer(400, {"error": {"code": "WorkflowTriggerIsNotEnabled"}}),
            outcomes.AccountFault,
            "room_refused",
        ),
        ("teams", answer(400, {"error": "Bad"}), outcomes.Rejected, "http_400"),
        ("teams", Reply(429, {"Retry-After": 3}), outcomes.Throttled, "http_429"),
    ],
)
def test_each_reply_has_its_blame(make_chat, name, reply, blame, code):
    fake = make_chat(name)
    fake.reply_at(url := fake.add_room(), reply)

    outcome = SERVICES[name].post(url, "Hello").outcome

    assert (type(outcome), outcome.code, len(fake.requests)) == (blame, code, 1)


def test_discord_is_asked_to_wait_and_the_rest_of_the_query_is_kept(api, make_chat, send, simulation):
    discord = make_chat("discord")
    url = discord.add_room(discord.host)
    jobs = [send(url + query) for query in ("?wait=false&thread_id=7&k=%2F", "?thread_id=7&k=%2F", "")]
    simulation.work()

    queries = sorted(post.target.partition("?")[2] for post in discord.posts)
    assert queries == ["thread_id=7&k=%2F&wait=true"] * 2 + ["wait=true"]
    first, second, third = (api.job(job_id)["destination"] for job_id in jobs)
    assert first == second != third


def test_the_guard_is_asked_again_at_sending(api, fake, url, send, settings, simulation):
    job_id = send(url)
    settings.ALLOWED_NETWORKS = []

    simulation.work()

    assert (api.job(job_id)["errorCode"], fake.requests) == ("blocked_address", [])


@pytest.mark.parametrize(
    ("path", "status", "attempts"),
    [("any", "completed", 1), ("retry", "completed", 2), ("outage", "failed", 3), ("gone", "failed", 1)],
)
def test_test_rooms_act_out_trouble(test_api, api, send, simulation, path, status, attempts):
    job_id = send(f"https://notifykit.test/{path}", test_api, service="slack", maxAttempts=3)

    simulation.run(hours=1)

    assert (test_api.job(job_id)["status"], test_api.job(job_id)["attempts"]) == (status, attempts)
    assert len(test_api.get("/inbox").data["data"]) == (status == "completed")
    assert api.get("/suppressions?channel=chat").data["data"] == []
