"""What one tenant's failures cost everyone else: work that is held, endpoints that hang, and a broken path."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable

from bench.load import Load, load_on
from bench.processes import cpu_seconds
from bench.receiver import BROKEN, LIMITED, NEVER
from bench.registry import Figure, scenario
from bench.stack import Stack
from tests.support.deployment import Deployment

PER_CONSUMER = 100
IDLE_SECONDS = 15
SETTLING_SECONDS = 5
ADD_ENDPOINTS = """
from django.db import transaction
from notifykit.core.net.guard import parse_url
from tenants.models import Tenant
from webhooks.endpoints.actions import create_endpoint
tenant, fields = Tenant.objects.get(id={tenant_id!r}), {{"url": parse_url({url!r}), "eventTypes": ["*"]}}
with transaction.atomic():
    for number in range({count}):
        create_endpoint(tenant, fields | {{"consumer": str(number // {per_consumer})}})
"""


async def add_endpoints(server: Deployment, tenant_id: str, url: str, count: int) -> None:
    code = ADD_ENDPOINTS.format(tenant_id=tenant_id, url=url, count=count, per_consumer=PER_CONSUMER)
    await asyncio.to_thread(server.spawn("shell", "--no-imports", "--command", code).popen.wait)


async def publish_to_all(load: Load, key: str, count: int) -> None:
    for consumer in range(-(-count // PER_CONSUMER)):
        await load.call(key, "POST", "events", {"type": "order.paid", "data": {}, "consumer": str(consumer)})


async def cost_at_rest(stack: Stack, server: Deployment, load: Load, key: str) -> tuple[float, float]:
    """Return the share of a core that doing nothing takes, and a quiet tenant's median wait."""
    pids = {server.server.pid, server.worker.pid, *([stack.postgres.process.pid] if stack.production else [])}
    await asyncio.sleep(SETTLING_SECONDS)
    before = sum(map(cpu_seconds, pids))
    await asyncio.sleep(IDLE_SECONDS)
    share = 100 * (sum(map(cpu_seconds, pids)) - before) / IDLE_SECONDS
    p50, _ = await load.percentiles(await load.send(key, 100, "/fast", pause=0.03))
    return share, p50


@scenario()
async def held(stack: Stack) -> list[Figure]:
    """Idle CPU and a quiet tenant's wait, as 10,000 held campaigns, paused campaigns and held endpoints are added."""
    server, count = stack.start(), stack.scaled(10_000)
    quiet, limited, paused, hooked = (server.create_tenant(f"Tenant {number}") for number in range(4))
    campaigns = [{"campaign": f"campaign-{number}"} for number in range(count)]
    async with load_on(server.url) as load:

        async def hold_campaigns() -> None:
            load.expected.difference_update(await load.backlog(limited.key, count, LIMITED, campaigns))

        async def pause_campaigns() -> None:
            await load.call(paused.key, "POST", "pauses", {"destination": load.url})
            load.expected.difference_update(await load.backlog(paused.key, count, "/fast", campaigns))

        async def hold_endpoints() -> None:
            await add_endpoints(server, hooked.tenant["id"], load.url + LIMITED, count)
            refusals = load.receiver.refused + count
            await publish_to_all(load, hooked.key, count)
            while load.receiver.refused < refusals:
                await asyncio.sleep(0.5)

        steps: dict[str, Callable[[], Awaitable[None]]] = {
            "held campaigns": hold_campaigns,
            "and paused campaigns": pause_campaigns,
            "and held endpoints": hold_endpoints,
        }
        await load.warm_up(quiet.key)
        cpu, wait = await cost_at_rest(stack, server, load, quiet.key)
        figures = [Figure("empty: share of a core", cpu, "%"), Figure("empty: p50", wait, "ms")]
        for name, add in steps.items():
            await add()
            cpu_then, wait_then = await cost_at_rest(stack, server, load, quiet.key)
            figures.append(Figure(f"{name}: idle CPU, of empty", cpu_then / cpu, "×", at_most=1.5))
            figures.append(Figure(f"{name}: p50, of empty", wait_then / wait, "×", at_most=1.5))
    return figures


@scenario()
async def endpoints(stack: Stack) -> list[Figure]:
    """An endpoint that has been answering, and another tenant, beside 5,000 of the same tenant's that hang."""
    server, count = stack.start(), stack.scaled(5000)
    hooked, other = server.create_tenant("Hooked"), server.create_tenant("Other").key
    async with load_on(server.url) as load:

        async def waits_of_events(how_many: int, consumer: str) -> list[float]:
            waits = []
            for mark in (uuid.uuid4().hex for _ in range(how_many)):
                asked = time.monotonic()
                await load.call(
                    hooked.key, "POST", "events", {"type": "a", "data": {"mark": mark}, "consumer": consumer}
                )
                await load.wait([mark])
                waits.append(load.receiver.arrived[mark] - asked)
                await asyncio.sleep(0.3)
            return waits

        async def others_rate() -> float:
            started = time.monotonic()
            await load.wait(await load.backlog(other, 600, "/slower"))
            return 600 / (time.monotonic() - started)

        async def add_healthy(consumer: str) -> None:
            fields = {"url": f"{load.url}/fast", "eventTypes": ["*"], "consumer": consumer}
            await load.call(hooked.key, "POST", "endpoints", fields)

        await add_endpoints(server, hooked.tenant["id"], load.url + NEVER, count)
        await add_healthy("well")
        await waits_of_events(1, "well")
        await others_rate()  # Its window grows.
        alone = await others_rate()
        await publish_to_all(load, hooked.key, count)
        # These take more than a send's deadline, so they meet the moment when hanging sends give up.
        waits = await waits_of_events(120, "well")
        beside = await others_rate()
        await add_healthy("new")
        [first] = await waits_of_events(1, "new")
    return [
        Figure("the answering endpoint's longest wait", max(waits), "s", at_most=1),
        Figure("a new endpoint's wait", first, "s"),
        Figure("another tenant's rate, of its rate alone", 100 * beside / alone, "%", at_least=50),
    ]


@scenario()
async def paths(stack: Stack) -> list[Figure]:
    """A webhook for a good path, just behind 1,000 for a path on its host that answers 500, or 429 for an hour."""
    server, figures = stack.start(), []
    async with load_on(server.url) as load:
        for path in BROKEN, LIMITED:
            key = server.create_tenant(path).key
            load.expected.difference_update(await load.backlog(key, 1000, path))
            wait, _ = await load.percentiles(await load.send(key, 1, "/fast"))
            figures.append(Figure(f"behind {path}", wait, "ms", at_most=5000))
    return figures
