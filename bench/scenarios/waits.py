"""How long a tenant's webhook takes to arrive: on an idle server, and beside other tenants' backlogs."""

from bench.load import Load, load_on
from bench.receiver import NEVER
from bench.registry import Broken, Figure, scenario
from bench.stack import Stack


async def idle(load: Load, key: str) -> tuple[float, float]:
    await load.warm_up(key)
    return await load.percentiles(await load.send(key, 500, "/fast", pause=0.03))


async def probes(load: Load, key: str, count: int = 300) -> list[str]:
    return await load.send(key, count, "/fast", connections=2, pause=0.03)


@scenario()
async def latency(stack: Stack) -> list[Figure]:
    """One webhook every 30 ms, on an idle server."""
    server = stack.start()
    async with load_on(server.url) as load:
        p50, p99 = await idle(load, server.create_tenant().key)
    return [Figure("p50", p50, "ms"), Figure("p99", p99, "ms")]


@scenario()
async def fair(stack: Stack) -> list[Figure]:
    """A quiet tenant, beside one with a backlog of 5,000 for a receiver that takes 200 ms."""
    server = stack.start()
    busy, quiet = server.create_tenant("Busy").key, server.create_tenant("Quiet").key
    async with load_on(server.url) as load:
        _, idle_p99 = await idle(load, busy)
        backlog = await load.backlog(busy, stack.scaled(5000), "/slow")
        marks = await probes(load, quiet)
        load.require_backlog(backlog)
        p50, p99 = await load.percentiles(marks)
    return [
        Figure("idle p99", idle_p99, "ms"),
        Figure("quiet tenant's p50", p50, "ms"),
        Figure("quiet tenant's p99", p99, "ms", at_most=max(100, 5 * idle_p99)),
    ]


@scenario()
async def hanging(stack: Stack) -> list[Figure]:
    """An eleventh tenant, beside ten that each hold 10,000 jobs for a receiver that never answers."""
    server, count = stack.start(), stack.scaled(10_000)
    quiet, *stuck = (server.create_tenant(f"Tenant {number}").key for number in range(11))
    async with load_on(server.url) as load:
        await load.warm_up(quiet)
        for key in stuck:
            load.expected.difference_update(await load.backlog(key, count, NEVER, [{"campaign": "stuck"}]))
        # These take more than a send's deadline, so they meet the moment when hanging sends give up.
        p50, p99 = await load.percentiles(await probes(load, quiet, 2000))
        for key in stuck:
            counts = (await load.call(key, "GET", "campaigns/stuck"))["counts"]
            if counts["pending"] + counts["processing"] != count:
                raise Broken(f"A tenant should still hold {count} jobs, but has {counts}")
    return [Figure("eleventh tenant's p50", p50, "ms"), Figure("eleventh tenant's p99", p99, "ms", at_most=250)]
