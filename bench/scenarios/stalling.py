"""Clients with no key that hold connections open, against a server that may open 1,024 files."""

import asyncio
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from bench.load import Load, load_on
from bench.processes import children, peak_megabytes
from bench.registry import Broken, Figure, scenario
from bench.scenarios.waits import probes
from bench.stack import Stack
from notifykit.core.server.process import raise_file_limit

FILES = 1024
HEADERS = b" HTTP/1.1\r\nHost: localhost\r\n"
CROWDS = {
    "900 idle": (900, b""),
    "520 stalled uploads": (
        520,
        b"POST /api/v1/events" + HEADERS + b"Content-Length: 9000000\r\n\r\n" + b" " * 600_000,
    ),
    "520 not reading": (
        520,
        b"GET /static/drf_spectacular_sidecar/swagger-ui-dist/swagger-ui-bundle.js" + HEADERS + b"\r\n",
    ),
}


async def health_milliseconds(load: Load) -> float:
    began = time.monotonic()
    await load.call("", "GET", "health")
    return 1000 * (time.monotonic() - began)


async def milliseconds_until_healthy(load: Load) -> float:
    """Return how long health takes to pass. It gets a 503 while a crowd's requests fill every connection."""
    began = time.monotonic()
    while time.monotonic() < began + 10:
        with suppress(Broken):
            await load.call("", "GET", "health")
            return 1000 * (time.monotonic() - began)
        await asyncio.sleep(0.05)
    raise Broken("Health was refused for 10 s")


@scenario()
async def stalling(stack: Stack) -> list[Figure]:
    """Health and a tenant's webhooks, beside idle connections, stalled uploads and clients that do not read."""
    raise_file_limit()
    server = stack.start()
    key = server.create_tenant().key
    server.server.stop()
    server.program = ["sh", "-c", f'ulimit -n {FILES} && exec "$@"', "sh", *server.program]
    server.server = server.add_web() if stack.production else server.start()
    async with load_on(server.url) as load:
        await load.warm_up(key)
        [pid] = children(server.server.pid) if stack.production else [server.server.pid]
        _, alone = await load.percentiles(await probes(load, key, 100))
        figures = [Figure("alone, webhook p99", alone, "ms")]
        for name, (count, data) in CROWDS.items():
            with ExitStack() as crowd:
                for _ in range(count):
                    _, writer = await asyncio.open_connection("127.0.0.1", server.port)
                    crowd.callback(lambda stream: stream.transport.abort(), writer)  # Or collection closes it.
                    writer.write(data)
                    with suppress(ConnectionError):
                        await writer.drain()
                first = await milliseconds_until_healthy(load)
                _, p99 = await load.percentiles(await probes(load, key, 100))
                health = await health_milliseconds(load)
                files = len(list(Path(f"/proc/{pid}/fd").iterdir()))
            if files < FILES / 4:
                raise Broken("The crowd had gone before the measurement ended")
            figures += [
                Figure(f"{name}, health as they arrive", first, "ms"),
                Figure(f"{name}, health once they stall", health, "ms", at_most=1000),
                Figure(f"{name}, webhook p99", p99, "ms", at_most=max(100, 5 * alone)),
                Figure(f"{name}, open files", files, at_most=FILES / 2),
            ]
    return [*figures, Figure("peak memory", peak_megabytes(pid), "MB", at_most=300)]
