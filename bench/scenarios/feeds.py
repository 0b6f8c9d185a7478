"""What open feeds cost a server, and how soon a new item shows in one."""

import asyncio
import random
import time
from statistics import median

from bench.load import BATCH, TIMEOUT_SECONDS, Load, load_on, read_reply
from bench.processes import children, cpu_seconds, status_megabytes
from bench.registry import Broken, Figure, scenario
from bench.stack import Stack
from notifykit.core.server.process import raise_file_limit

IDLE_SECONDS = 26  # Long enough for every stream's heartbeat.
REQUESTS = 600
ITEMS = 30

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@scenario()
async def feeds(stack: Stack) -> list[Figure]:
    """2,000 subscribers with a stream open: its cost, the API's latency beside it, and the time from 202 to event."""
    raise_file_limit()
    deployment, count = stack.start(), stack.scaled(2000)
    key, pid = deployment.create_tenant().key, deployment.server.pid
    async with load_on(deployment.url) as load:
        tokens = await subscribers_with_tokens(load, key, count)
        await load.warm_up(key)
        quiet, memory = await latencies(load, key), total_megabytes(pid)
        streams = {name: await open_stream(load, token) for name, token in tokens.items()}
        before = cpu_seconds(pid)
        await asyncio.sleep(IDLE_SECONDS)
        cpu = 100 * (cpu_seconds(pid) - before) / IDLE_SECONDS
        memory, busy = total_megabytes(pid) - memory, await latencies(load, key)
        chosen = random.sample(list(streams), min(ITEMS, count))
        waits = [await time_to_event(load, key, name, streams[name][0]) for name in chosen]
        for _, writer in streams.values():
            writer.close()
    return [
        Figure("CPU of the whole server", cpu, "% of a core", at_most=10),
        Figure("added memory", memory, "MB", at_most=100),
        Figure("API p50, with no stream", median(quiet), "ms"),
        Figure("API p50, against that", median(busy) / median(quiet), "×", at_most=1.5),
        Figure("API p99, with no stream", p99(quiet), "ms"),
        Figure("API p99, against that", p99(busy) / p99(quiet), "×", at_most=1.5),
        Figure("202 to event, p50", median(waits), "ms"),
        Figure("202 to event, slowest", max(waits), "ms", at_most=2000),
    ]


async def subscribers_with_tokens(load: Load, key: str, count: int) -> dict[str, str]:
    """Make subscribers who each have one item, and return their tokens by id."""
    names = [f"user-{number}" for number in range(count)]
    for start in range(0, count, BATCH):
        batch = names[start : start + BATCH]
        await load.call(key, "POST", "subscribers/batch", {"subscribers": [{"id": name} for name in batch]})
        items = [{"type": "feed", "subscriber": name, "title": "Welcome", "campaign": "welcome"} for name in batch]
        await load.call(key, "POST", "notifications/batch", {"notifications": items})
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while (await load.call(key, "GET", "campaigns/welcome"))["counts"]["completed"] < count:
            await asyncio.sleep(0.2)
    return {name: (await load.call(key, "POST", f"subscribers/{name}/token", {}))["token"] for name in names}


async def open_stream(load: Load, token: str) -> Connection:
    reader, writer = await asyncio.open_connection(load.server.hostname, load.server.port)
    writer.write(load.request("", "GET", f"me/stream?token={token}", None))
    if b" 200 " not in (status := await reader.readline()):
        raise Broken(f"A stream was refused with {status!r}")
    await asyncio.wait_for(reader.readuntil(b'"unread":1,'), TIMEOUT_SECONDS)
    return reader, writer


async def latencies(load: Load, key: str) -> list[float]:
    """Return the milliseconds that each of a series of reads takes."""
    reader, writer = await asyncio.open_connection(load.server.hostname, load.server.port)
    taken = []
    for _ in range(REQUESTS):
        started = time.perf_counter()
        writer.write(load.request(key, "GET", "subscribers/user-0", None))
        await read_reply(reader, b"200")
        taken.append(1000 * (time.perf_counter() - started))
        await asyncio.sleep(0.01)
    writer.close()
    return taken


async def time_to_event(load: Load, key: str, subscriber: str, stream: asyncio.StreamReader) -> float:
    await asyncio.sleep(random.uniform(0, 0.5))  # Or each send would come just after a poll.
    await load.call(key, "POST", "notifications/feed", {"subscriber": subscriber, "title": "Kim replied"})
    accepted = time.perf_counter()
    await asyncio.wait_for(stream.readuntil(b'"unread":2,'), TIMEOUT_SECONDS)
    return 1000 * (time.perf_counter() - accepted)


def total_megabytes(pid: int) -> float:
    return status_megabytes(pid, "VmRSS") + sum(map(total_megabytes, children(pid)))


def p99(times: list[float]) -> float:
    return sorted(times)[int((len(times) - 1) * 0.99)]
