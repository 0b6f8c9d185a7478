"""SMS, push, chat and the feed, beside webhooks."""

import asyncio
import time
from collections.abc import Callable
from itertools import cycle, product
from typing import Any

from bench import rates
from bench.load import BATCH, TIMEOUT_SECONDS, Load, load_on
from bench.registry import Broken, Figure, scenario
from bench.stack import Stack
from ops.demo.fakes import service_settings
from ops.demo.keys import TWILIO, new_service_account, new_subscription
from tests.support.ports import free_port

COUNT = 6000
ROOMS = 200
READERS = 1000
TEXT = "Your order has left our warehouse, and should reach you within two working days."
LOWEST_SHARES = {"SMS": 60, "FCM": 60, "Web Push": 30, "chat": 60, "feed": 60}

Build = Callable[[str], dict[str, Any]]


def builders(url: str) -> dict[str, Build]:
    """Return the function that makes each kind of message from its mark."""
    numbers = cycle(f"+1{area}55501{line:02}" for area, line in product(range(201, 300), range(100)))
    rooms, browser = cycle(range(ROOMS)), new_subscription(url)
    push = {"type": "push", "title": "On its way", "body": TEXT}
    return {
        "SMS": lambda mark: {"type": "sms", "to": next(numbers), "text": f"{mark} {TEXT}"},
        "FCM": lambda mark: {**push, "token": f"{mark}:{'x' * 120}"},
        "Web Push": lambda mark: {**push, "subscription": browser | {"endpoint": f"{url}/push/{mark}"}},
        "chat": lambda mark: {
            "type": "chat",
            "url": f"{url}/chat/{next(rooms)}",
            "service": "slack",
            "text": f"{mark} {TEXT}",
        },
    }


async def batch_rate(load: Load, key: str, count: int, build: Build) -> float:
    return await rates.rate_of(load, load.send(key, count, "", per_request=BATCH, connections=2, build=build))


async def feed_rate(load: Load, key: str, count: int) -> float:
    """Return the items stored a second. Nothing reaches the receiver, so a campaign's counts tell when they all are."""
    ids = [f"reader-{number}" for number in range(READERS)]
    await load.call(key, "POST", "subscribers/batch", {"subscribers": [{"id": each} for each in ids]})
    readers, started = cycle(ids), time.monotonic()

    def item(mark: str) -> dict[str, Any]:
        return {"type": "feed", "subscriber": next(readers), "title": mark, "body": TEXT, "campaign": "feed"}

    load.expected.difference_update(await load.send(key, count, "", per_request=BATCH, connections=2, build=item))
    deadline = time.monotonic() + 5 * TIMEOUT_SECONDS
    while (counts := (await load.call(key, "GET", "campaigns/feed"))["counts"])["completed"] < count:
        if counts["failed"] or time.monotonic() > deadline:
            raise Broken(f"Only {counts['completed']} of {count} feed items were stored")
        await asyncio.sleep(0.1)
    return count / (time.monotonic() - started)


@scenario()
async def channels(stack: Stack) -> list[Figure]:
    """Batches of SMS, FCM, Web Push, chat and feed messages, beside webhooks before and after them."""
    port, count = free_port(), stack.scaled(COUNT)
    url = f"http://127.0.0.1:{port}"
    server = stack.start(**service_settings(url))  # type: ignore[arg-type]
    key = server.create_tenant().key
    async with load_on(server.url) as load:
        await load.receiver.listen(port)
        await load.call(key, "POST", "providers", {"type": "TWILIO", **TWILIO})
        await load.call(key, "POST", "providers", {"type": "FCM", "serviceAccount": new_service_account()})
        await load.call(key, "POST", "providers", {"type": "WEBPUSH", "subject": "mailto:ops@shop.example"})
        await load.call(key, "PATCH", "settings", {"smsDailyCap": 100_000_000})
        await load.warm_up(key)
        for build in builders(url).values():
            await batch_rate(load, key, 20, build)  # Each channel imports its libraries on first use.

        before = await rates.batch(load, key, count)
        measured = {name: await batch_rate(load, key, count, build) for name, build in builders(url).items()}
        measured["feed"] = await feed_rate(load, key, count)
        webhooks = (before + await rates.batch(load, key, count)) / 2
    figures = [Figure("webhooks", webhooks, "/s")]
    for name, rate in measured.items():
        share = Figure(f"{name}, of webhooks", 100 * rate / webhooks, "%", at_least=LOWEST_SHARES[name])
        figures += [Figure(name, rate, "/s"), share]
    return figures
