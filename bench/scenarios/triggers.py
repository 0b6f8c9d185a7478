"""Workflows at work: a trigger for a long list, many single triggers, and digests that close together."""

import asyncio
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from itertools import cycle
from typing import Any

from bench import rates
from bench.load import BATCH, EMAIL, TIMEOUT_SECONDS, Load, load_on
from bench.processes import megabytes
from bench.registry import Broken, Figure, scenario
from bench.scenarios.list_campaigns import add_lists
from bench.stack import Stack
from tests.support.client import Api
from tests.support.deployment import Deployment
from tests.support.feeds import Reader
from tests.support.ports import free_port

SENDER = {"from": "shop@shop.example"}
MAIL = {"id": "mail", "type": "email", **SENDER}
BODY = "<p>Hello {{ subscriber.name }}. " + "word " * 175 + "</p>"
NUMBERS = "{% for item in digest.items %}{{ item.data.number }}{% endfor %}"
# The receiver knows an email by its subject.
TEMPLATES = {
    "news": {"subject": "{{ subscriber.id }}", "html": BODY},
    "note": {"subject": "{{ data.mark }}", "html": BODY, "feed": {"title": "Comment {{ data.number }}"}},
    "comments": {"subject": "{{ subscriber.id }}/" + NUMBERS, "html": BODY + NUMBERS},
}
PROBE_SECONDS = 0.2
ITEMS = "123"
SLOWEST_GATHERING = 200  # Runs a second. It decides how far ahead the digests' closing time is set.


def start_with_resend(stack: Stack) -> tuple[Deployment, int]:
    """Start an installation, and return it with the port on which it looks for Resend."""
    port = free_port()
    return stack.start(NOTIFYKIT_RESEND_URL=f"http://127.0.0.1:{port}"), port


async def set_up(load: Load, key: str, port: int, **workflows: list[dict[str, Any]]) -> None:
    await load.receiver.listen(port)
    await load.call(key, "POST", "providers", {"type": "RESEND", "apiKey": "re_benchmark_only"})
    for name, template in TEMPLATES.items():
        await load.call(key, "PUT", f"templates/{name}", template)
    for name, steps in workflows.items():
        await load.call(key, "PUT", f"workflows/{name}", {"steps": steps})
    await load.warm_up(key)


def members_of(size: int) -> list[str]:
    """Return the ids of the members of a list that `add_lists` made."""
    return [f"{size}-{number}" for number in range(size)]


def note_email(person: str, mark: str) -> dict[str, Any]:
    return {"subscriber": person, "template": "note", "variables": {"data": {"mark": mark}}, **SENDER}


def note_trigger(person: str, mark: str) -> dict[str, Any]:
    return {"to": [person], "data": {"mark": mark}}


def refuse_strays(load: Load) -> None:
    if strays := load.receiver.arrived.keys() - load.expected:
        raise Broken(f"{len(strays)} messages should not have been sent, such as {min(strays)}")


async def probe(load: Load, key: str, path: str, document: dict[str, Any], mark: str) -> str:
    load.sent[mark] = time.monotonic()
    load.expected.add(mark)
    await load.call(key, "POST", path, document)
    await asyncio.sleep(PROBE_SECONDS)
    return mark


@scenario()
async def fan_out(stack: Stack) -> list[Figure]:
    """One trigger mails a list of 100,000, beside email batches, while other messages are timed."""
    (server, port), count, batched = start_with_resend(stack), stack.scaled(100_000), stack.scaled(10_000)
    api, quiet, members = server.create_tenant("Mailer"), server.create_tenant("Quiet").key, members_of(count)
    key, people, pid = api.key, cycle(members), server.worker.pid
    await add_lists(server, api.tenant["id"], [count])
    async with load_on(server.url) as load:
        await set_up(load, key, port, news=[MAIL | {"template": "news"}], reset=[MAIL | {"template": "note"}])

        def item(mark: str) -> dict[str, Any]:
            return {"type": "email", **note_email(next(people), mark)}

        plain = await rates.batch(load, key, batched, EMAIL)
        sending = load.send(key, batched, "", per_request=BATCH, connections=2, build=item)
        templated = await rates.rate_of(load, sending)

        sizes, started = [megabytes(pid)], time.monotonic()
        receipt = await load.call(key, "POST", "workflows/news/trigger", {"to": [{"list": str(count)}]})
        accepted = time.monotonic() - started
        load.expected.update(members)
        arriving = asyncio.create_task(load.wait(members))
        probes: dict[str, list[str]] = defaultdict(list)
        while not arriving.done():
            probes["another tenant's webhook"] += await load.send(quiet, 1, "/fast", pause=PROBE_SECONDS)
            for name, path, build in (
                ("a reset email", "notifications/email", note_email),
                ("a reset email by trigger", "workflows/reset/trigger", note_trigger),
            ):
                mark = uuid.uuid4().hex
                probes[name].append(await probe(load, key, path, build(next(people), mark), mark))
            sizes.append(megabytes(pid))
            if time.monotonic() - started > TIMEOUT_SECONDS + count / 20:  # The probes keep `wait` from giving up.
                raise Broken(f"{len(load.outstanding(members))} of {count} emails are missing")
        await arriving
        arrivals = [load.receiver.arrived[mark] - started for mark in members]
        waits = {name: await load.percentiles(marks) for name, marks in probes.items()}
        if (counts := api.get(f"/triggers/{receipt['triggerId']}").data["counts"])["completed"] != count:
            raise Broken(f"A trigger for {count} people has the runs {counts}")
    rate = count / max(arrivals)
    return [
        Figure("the trigger is accepted in", 1000 * accepted, "ms", at_most=100),
        Figure("its first email arrives in", min(arrivals), "s"),
        Figure("its emails", rate, "/s"),
        Figure("email batches, with no template", plain, "/s"),
        Figure("email batches, with a template", templated, "/s"),
        Figure("its emails, of batches with no template", 100 * rate / plain, "%", at_least=50),
        Figure("its emails, of batches with a template", 100 * rate / templated, "%", at_least=50),
        *(Figure(f"{name}, p50", p50, "ms") for name, (p50, _) in waits.items()),
        *(Figure(f"{name}, p99", p99, "ms", at_most=1000) for name, (_, p99) in waits.items()),
        Figure("the worker's memory before", sizes[0], "MB"),
        Figure("its greatest memory meanwhile", max(sizes), "MB", at_most=1.25 * sizes[0]),
    ]


@scenario()
async def triggers(stack: Stack) -> list[Figure]:
    """Triggers that each mail one person, on 32 connections, beside `single` and the same emails sent directly."""
    (server, port), count = start_with_resend(stack), stack.scaled(3000)
    api, people = server.create_tenant(), cycle(members_of(count))
    await add_lists(server, api.tenant["id"], [count])
    async with load_on(server.url) as load:
        await set_up(load, api.key, port, note=[MAIL | {"template": "note"}])

        async def rate_to(call: str, build: Callable[[str, str], dict[str, Any]]) -> float:
            sending = load.send(
                api.key, count, "", connections=rates.CONNECTIONS, call=call, build=lambda m: build(next(people), m)
            )
            return await rates.rate_of(load, sending)

        single = await rates.single(load, api.key, count)
        direct = await rate_to("notifications/email", note_email)
        triggered = await rate_to("workflows/note/trigger", note_trigger)
        waits = []
        for mark in (uuid.uuid4().hex for _ in range(50)):
            waits.append(await probe(load, api.key, "workflows/note/trigger", note_trigger(next(people), mark), mark))
        p50, _ = await load.percentiles(waits)
    return [
        Figure("single", single, "/s"),
        Figure("the same emails, sent directly", direct, "/s"),
        Figure("single triggers", triggered, "/s"),
        Figure("single triggers, of single", 100 * triggered / single, "%", at_least=50),
        Figure("from a trigger to its email on an idle server, p50", p50, "ms"),
    ]


async def wait_for_bells(api: Api, count: int, deadline: datetime) -> None:
    """Wait until the feed has every item. Each run joined its digest in the transaction that queued its item."""
    stored = 0
    while stored != count:
        if stored > count or datetime.now(UTC) > deadline:
            raise Broken(f"There should be {count} feed items before the digests close, and there are {stored}")
        await asyncio.sleep(1)
        reply = api.get("/campaigns/workflow:comment")
        stored = 0 if reply.status_code == 404 else reply.data["counts"]["completed"]


def read_bells(api: Api, people: Collection[str]) -> None:
    for person in people:
        Reader(api, person).post("/me/feed/read-all", {})


@scenario()
async def digests(stack: Stack) -> list[Figure]:
    """10,000 digests of three items close at one time of day, and are mailed because their bells are unread."""
    (server, port), count = start_with_resend(stack), stack.scaled(10_000)
    api, size = server.create_tenant(), count + count // 100
    unread, readers, runs = members_of(size)[:count], members_of(size)[count:], size * len(ITEMS)
    await add_lists(server, api.tenant["id"], [size])
    closing = (datetime.now(UTC) + timedelta(seconds=70 + runs / SLOWEST_GATHERING)).replace(second=0, microsecond=0)
    steps = [
        {"id": "bell", "type": "feed", "template": "note"},
        {"id": "gather", "type": "digest", "at": f"{closing:%H:%M}"},
        MAIL | {"template": "comments", "if": "steps.bell.read == false"},
    ]
    async with load_on(server.url) as load:
        await set_up(load, api.key, port, comment=steps)
        started = time.monotonic()
        for number in ITEMS:
            body = {"to": [{"list": str(size)}], "data": {"number": number}}
            await load.call(api.key, "POST", "workflows/comment/trigger", body)
        await wait_for_bells(api, runs, closing)
        gathering = runs / (time.monotonic() - started)
        read_bells(api, readers)
        if (left := (closing - datetime.now(UTC)).total_seconds()) < 0:
            raise Broken("The digests closed before the bells had been read")
        closed, marks = time.monotonic() + left, [f"{person}/{ITEMS}" for person in unread]
        load.expected.update(marks)
        await asyncio.sleep(left)
        while (await load.call(api.key, "GET", "runs?status=waiting&limit=1"))["data"]:
            if time.monotonic() > closed + 5 * TIMEOUT_SECONDS:
                raise Broken("Some runs still wait, long after their digests closed")
            await asyncio.sleep(0.5)
        made = time.monotonic() - closed
        await load.wait(marks)
    refuse_strays(load)
    arrivals = [load.receiver.arrived[mark] - closed for mark in marks]
    return [
        Figure("items that ring a bell and join a digest", gathering, "/s"),
        Figure("the first digest arrives in", min(arrivals), "s", at_least=0),
        Figure("all are made in", made, "s", at_most=30),
        Figure("all have arrived in", max(arrivals), "s"),
    ]
