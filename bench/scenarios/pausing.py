"""How soon a pause and a resume take effect."""

import asyncio
import time

from bench.load import load_on
from bench.registry import Figure, scenario
from bench.stack import Stack

WATCH_SECONDS = 4


@scenario()
async def pauses(stack: Stack) -> list[Figure]:
    """Pause and resume a tenant, a channel, a campaign and a destination, each while a backlog is flowing."""
    server = stack.start()
    key = server.create_tenant().key
    stops, starts = [], []
    async with load_on(server.url) as load:
        backlog = await load.backlog(key, stack.scaled(8000), "/slow", [{"campaign": "news"}])
        for scope in {}, {"channel": "webhook"}, {"campaign": "news"}, {"destination": load.url}:
            asked = time.monotonic()
            pause = await load.call(key, "POST", "pauses", scope)
            await asyncio.sleep(WATCH_SECONDS)
            stops.append(max(asked, *load.receiver.arrived.values()) - asked)
            load.require_backlog(backlog)

            asked = time.monotonic()
            await load.call(key, "DELETE", f"pauses/{pause['id']}")
            await load.wait_for_more(lambda: "Nothing arrived after a pause was lifted")
            starts.append(min(moment for moment in load.receiver.arrived.values() if moment > asked) - asked)
            await asyncio.sleep(0.5)
    return [
        Figure("last arrival after a pause, worst of four", max(stops), "s", at_most=2),
        Figure("first arrival after a resume, worst of four", max(starts), "s", at_most=2),
    ]
