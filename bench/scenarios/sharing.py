"""Fair turns: among tenants, and among a tenant's campaigns."""

import asyncio
import time
from statistics import mean

from bench.load import Load, load_on
from bench.registry import Broken, Figure, scenario
from bench.stack import Stack

MANY = 20
SETTLING_SECONDS = 3
SHARING_SECONDS = 30


@scenario()
async def shares(stack: Stack) -> list[Figure]:
    """Three tenants of one priority, for 30 s: one with a single stream, one with 20 campaigns, one with 20 ports."""
    server = stack.start()
    async with load_on(server.url) as load:
        shapes: dict[str, list[dict[str, str]]] = {
            "one campaign and destination": [{}],
            f"{MANY} campaigns": [{"campaign": f"campaign-{number}"} for number in range(MANY)],
            f"{MANY} destinations": [{"url": await load.receiver.listen() + "/slower"} for _ in range(MANY)],
        }
        keys = {name: server.create_tenant(name).key for name in shapes}
        backlogs = {name: await load.backlog(keys[name], stack.scaled(5000), "/slower", shapes[name]) for name in keys}
        await asyncio.sleep(SETTLING_SECONDS)
        waiting = {name: load.outstanding(marks) for name, marks in backlogs.items()}
        await asyncio.sleep(SHARING_SECONDS)
        rates = {name: (len(marks) - len(load.outstanding(marks))) / SHARING_SECONDS for name, marks in waiting.items()}
        for marks in waiting.values():
            load.require_backlog(marks)
    spread = 100 * (max(rates.values()) - min(rates.values())) / mean(rates.values())
    return [
        *(Figure(f"tenant with {name}", rate, "/s") for name, rate in rates.items()),
        Figure("largest less smallest, of the mean", spread, "%", at_most=20),
    ]


@scenario()
async def campaigns(stack: Stack) -> list[Figure]:
    """A campaign of 100, queued behind the same tenant's campaign of 100,000 to the same receiver."""
    server = stack.start()
    key = server.create_tenant().key
    async with load_on(server.url) as load:
        pause = await load.call(key, "POST", "pauses", {})  # So that the backlog is whole when the timing starts.
        large = await load.backlog(key, stack.scaled(100_000), "/slow", [{"campaign": "large"}])
        await load.call(key, "DELETE", f"pauses/{pause['id']}")
        await asyncio.sleep(SETTLING_SECONDS)
        asked = time.monotonic()
        small = await load.backlog(key, 100, "/slow", [{"campaign": "small"}])
        await load.wait(small)
        load.require_backlog(large)
        waits = [load.receiver.arrived[mark] - asked for mark in small]
        await cancel(load, key, "large", large)
    return [Figure("first of the 100 arrives", min(waits), "s", at_most=2), Figure("last arrives", max(waits), "s")]


async def cancel(load: Load, key: str, campaign: str, marks: list[str]) -> None:
    """Cancel a campaign, which is quicker than delivering it, and check that each job was cancelled or delivered."""
    await load.call(key, "POST", f"campaigns/{campaign}/cancel")
    for _ in range(300):
        counts = (await load.call(key, "GET", f"campaigns/{campaign}"))["counts"]
        if not counts["pending"] and not counts["processing"]:
            break
        await asyncio.sleep(1)
    unsent = load.outstanding(marks)
    if (counts["cancelled"], counts["completed"]) != (len(unsent), len(marks) - len(unsent)):
        raise Broken(f"{len(marks) - len(unsent)} of {len(marks)} webhooks arrived, but the campaign counts {counts}")
    load.expected.difference_update(unsent)
