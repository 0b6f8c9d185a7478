"""Traffic as an installation gets it: many tenants, each with a receiver of its own, which sometimes fails."""

import time
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from bench.load import BATCH_CALL, EMAIL, Load, Request, email, load_on, new_marks, webhook
from bench.rates import CONNECTIONS
from bench.registry import Figure, scenario
from bench.stack import Stack, keys_of_new_tenants
from tests.support.ports import free_port

TENANTS = 200
WEBHOOK = "webhook"
MESSAGES = {WEBHOOK: 10_000, EMAIL: 2000}
SINGLE_SHARE = 0.3
LARGEST_BATCH = 100
FAILING_SHARE = 0.02
RETRY_SECONDS = 300  # Longer than the first back-off at default settings.


class Order(NamedTuple):
    """One request. `tenant` is a rank: the first is the largest."""

    tenant: int
    channel: str
    marks: list[str]


def orders_for(stack: Stack) -> list[Order]:
    """Return the requests, shuffled. The nth tenant sends one nth as much as the first."""
    random, orders = Random(1), list[Order]()
    harmonic = sum(1 / rank for rank in range(1, TENANTS + 1))
    for tenant in range(TENANTS):
        for channel, total in MESSAGES.items():
            count = max(1, round(stack.scaled(total) / harmonic / (tenant + 1)))
            singles = round(count * SINGLE_SHARE)
            batches = [min(LARGEST_BATCH, left) for left in range(count - singles, 0, -LARGEST_BATCH)]
            orders += [Order(tenant, channel, new_marks(size)) for size in [1] * singles + batches]
    random.shuffle(orders)
    return orders


def requests_for(orders: Sequence[Order], keys: Sequence[str], urls: Sequence[str]) -> Iterator[Request]:
    for tenant, channel, marks in orders:
        messages = [email(mark) if channel == EMAIL else webhook(mark, urls[tenant]) for mark in marks]
        if len(messages) == 1:
            yield Request(keys[tenant], f"notifications/{channel}", marks, messages[0])
        else:
            batch = {"notifications": [{"type": channel, **message} for message in messages]}
            yield Request(keys[tenant], BATCH_CALL, marks, batch)


async def run(stack: Stack, load: Load, keys: Sequence[str], orders: Sequence[Order]) -> tuple[float, float, float]:
    """Return the webhooks delivered a second, and the p50 and p99 of their waits. Those that fail are left out."""
    tls = stack.authority.server_context()
    urls = [await load.receiver.listen(tls=tls) + "/usual" for _ in keys]
    marks = [mark for order in orders if order.channel == WEBHOOK for mark in order.marks]
    failing = set(Random(2).sample(marks, round(len(marks) * FAILING_SHARE)))
    load.receiver.to_fail |= failing
    await load.warm_up(keys[0])

    started = time.monotonic()
    await load.post(requests_for(orders, keys, urls), connections=CONNECTIONS)
    working = [mark for mark in marks if mark not in failing]
    p50, p99 = await load.percentiles(working)
    rate = len(working) / (max(load.receiver.arrived[mark] for mark in working) - started)
    await load.wait(failing, timeout=RETRY_SECONDS)
    return rate, p50, p99


@scenario(only="production")
async def mixed(stack: Stack) -> list[Figure]:
    """200 tenants of very different sizes send webhooks and email, singly and in batches. The baseline has no email."""
    orders = orders_for(stack)
    with stack.baseline() as url:
        async with load_on(url) as load:
            keys = [f"tenant-{number}" for number in range(TENANTS)]
            await load.wait(await load.send(keys, TENANTS, "/fast"))  # This creates its tenants.
            base = await run(stack, load, keys, [order for order in orders if order.channel == WEBHOOK])

    port = free_port()
    server = stack.start(NOTIFYKIT_RESEND_URL=f"https://127.0.0.1:{port}")
    async with load_on(server.url) as load:
        await load.receiver.listen(port, stack.authority.server_context())
        keys = keys_of_new_tenants(server, TENANTS)
        for key in keys:
            await load.call(key, "POST", "providers", {"type": "RESEND", "apiKey": "re_benchmark_only"})
        ours = await run(stack, load, keys, orders)

    names = ("webhooks", "/s"), ("their wait's p50", "ms"), ("their wait's p99", "ms")
    return [
        *(
            Figure(f"{name}, {side}", figures[index], unit)
            for index, (name, unit) in enumerate(names)
            for side, figures in (("baseline", base), ("production", ours))
        ),
        Figure("webhooks, of the baseline's", ours[0] / base[0], "×", at_least=2),
    ]
