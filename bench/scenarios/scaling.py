"""More tenants, more jobs and more workers, and what one job costs."""

import asyncio
import time

import psycopg

from bench import rates
from bench.load import load_on
from bench.processes import cpu_seconds, peak_megabytes, proportional_megabytes
from bench.registry import Figure, scenario
from bench.stack import Stack, keys_of_new_tenants, stop
from tests.support.deployment import Deployment

WRITTEN = "SELECT pg_current_wal_lsn() - '0/0', pg_database_size(current_database())"


@scenario()
async def tenants(stack: Stack) -> list[Figure]:
    """1,000 tenants that each send one batch of 10, beside one tenant that sends 10,000."""
    server = stack.start()
    single, *many = keys_of_new_tenants(server, stack.scaled(1000) + 1)
    async with load_on(server.url) as load:
        await load.warm_up(single)
        in_500s = await rates.batch(load, single, 10 * len(many))
        in_tens = await rates.rate_of(load, load.send(single, 10 * len(many), "/fast", per_request=10, connections=8))
        spread = await rates.rate_of(load, load.send(many, 10 * len(many), "/fast", per_request=10, connections=8))
    return [
        Figure("one tenant, 500 a request", in_500s, "/s"),
        Figure("one tenant, 10 a request", in_tens, "/s"),
        Figure("1,000 tenants", spread, "/s"),
        Figure("1,000 tenants, of one at 10 a request", 100 * spread / in_tens, "%", at_least=60),
        Figure("1,000 tenants, of one at 500 a request", 100 * spread / in_500s, "%"),
    ]


def spent(stack: Stack, server: Deployment) -> dict[tuple[str, str], float]:
    """Return what an installation has used so far, by name and unit."""
    if not stack.production:
        return {("CPU a job", "µs"): 1e6 * cpu_seconds(server.server.pid)}
    pids = {"web": server.server.pid, "worker": server.worker.pid, "PostgreSQL": stack.postgres.process.pid}
    with psycopg.connect(server.env["DATABASE_URL"]) as database:
        [(log, tables)] = database.execute(WRITTEN)
    return {
        **{(f"CPU a job, {name}", "µs"): 1e6 * cpu_seconds(pid) for name, pid in pids.items()},
        ("write-ahead log a job", "B"): float(log),
        ("tables and indexes a job", "B"): tables,
    }


async def batch_and_its_costs(stack: Stack, count: int) -> tuple[float, float, list[Figure]]:
    server = stack.start()
    key = server.create_tenant().key
    async with load_on(server.url) as load:
        await load.warm_up(key)
        before = spent(stack, server)
        rate = await rates.batch(load, key, count)
        after = spent(stack, server)
    costs = [Figure(name, (after[name, unit] - before[name, unit]) / count, unit) for name, unit in before]
    memory = peak_megabytes(server.worker.pid)
    stop(server)
    return rate, memory, costs


@scenario()
async def tenfold(stack: Stack) -> list[Figure]:
    """Batches of 10,000 and of 100,000 webhooks, each on a new installation, and the costs of a job in the second."""
    rate, memory, _ = await batch_and_its_costs(stack, stack.scaled(10_000))
    rate_then, memory_then, costs = await batch_and_its_costs(stack, stack.scaled(100_000))
    return [
        Figure("10,000", rate, "/s"),
        Figure("100,000", rate_then, "/s"),
        Figure("the second's rate, of the first's", 100 * rate_then / rate, "%", at_least=90),
        Figure("the worker's peak memory, 10,000", memory, "MB"),
        Figure("the second's, of the first's", 100 * memory_then / memory, "%", at_most=120),
        *costs,
    ]


@scenario(only="production")
async def workers(stack: Stack) -> list[Figure]:
    """One worker and then three, with 20 slots each, for 30 destinations that take a second."""
    server, rate_with = stack.start(worker=False), {}
    key = server.create_tenant().key
    async with load_on(server.url) as load:
        destinations = [{"url": await load.receiver.listen() + "/second"} for _ in range(30)]
        backlog = await load.backlog(key, 2000, "/second", destinations)
        for count, new in (1, 1), (3, 2):
            for worker in [server.add_worker("--slots", 20) for _ in range(new)]:
                await asyncio.to_thread(worker.wait_for_log, "is delivering")
            await asyncio.sleep(3)
            waiting = load.outstanding(backlog)
            await asyncio.sleep(12)
            rate_with[count] = (len(waiting) - len(load.outstanding(waiting))) / 12
        load.require_backlog(backlog)
    return [
        Figure("one", rate_with[1], "/s"),
        Figure("three", rate_with[3], "/s"),
        Figure("three, of one", rate_with[3] / rate_with[1], "×", at_least=2.5),
    ]


@scenario()
async def resting(stack: Stack) -> list[Figure]:
    """An installation with nothing to do, for 20 s, and how soon the embedded set-up serves after a restart."""
    server = stack.start()
    if stack.production:
        await asyncio.sleep(10)  # The web's own processes start after it listens.
        pids = {"web": server.server.pid, "worker": server.worker.pid, "PostgreSQL": stack.postgres.process.pid}
        shares = await shares_of_a_core(*pids.values())
        memory = {name: proportional_megabytes(pids[name]) for name in ("web", "worker")}
        return [
            *(Figure(f"memory, {name}", megabytes, "MB") for name, megabytes in memory.items()),
            Figure("memory, both", sum(memory.values()), "MB", at_most=211),
            *(Figure(f"share of a core, {name}", share, "%") for name, share in zip(pids, shares, strict=True)),
        ]
    server.server.stop()
    started = time.monotonic()
    pid = server.start().pid
    server.api().get("/ping")
    restart = time.monotonic() - started
    [share] = await shares_of_a_core(pid)
    return [
        Figure("memory", peak_megabytes(pid), "MB", at_most=150),
        Figure("share of a core", share, "%", at_most=3),
        Figure("serving after a restart", restart, "s", at_most=3),
    ]


async def shares_of_a_core(*pids: int) -> list[float]:
    await asyncio.sleep(3)
    before = {pid: cpu_seconds(pid) for pid in pids}
    await asyncio.sleep(20)
    return [100 * (cpu_seconds(pid) - before[pid]) / 20 for pid in pids]
