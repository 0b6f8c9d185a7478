"""What runs cost while they wait, and how long the calls about them take when there are many."""

import asyncio
import time
from collections.abc import Iterable
from statistics import median
from typing import Any

from bench.load import Load, load_on
from bench.processes import megabytes
from bench.registry import Broken, Figure, scenario
from bench.scenarios.pages import SAMPLES, TARGET, fill
from bench.scenarios.subscribers import call
from bench.scenarios.triggers import MAIL, note_trigger, refuse_strays, set_up, start_with_resend
from bench.scenarios.trouble import cost_at_rest
from bench.stack import Stack
from tests.support.client import Api

STEPS: list[dict[str, Any]] = [{"id": "pause", "type": "delay", "seconds": 30 * 86400}, MAIL | {"template": "note"}]


async def start_runs(load: Load, api: Api, workflow: str, count: int) -> list[dict[str, Any]]:
    """Return runs that wait. Each one's mark and cancellation key are the workflow's name and its number."""
    for mark in (f"{workflow}{number}" for number in range(count)):
        body = note_trigger("ada", mark) | {"cancellationKey": mark}
        await load.call(api.key, "POST", f"workflows/{workflow}/trigger", body)
    async with asyncio.timeout(60):
        while len(runs := (await load.call(api.key, "GET", f"runs?workflow={workflow}"))["data"]) < count:
            await asyncio.sleep(0.1)
    return list(reversed(runs))


def searches(large: dict[str, Any], small: dict[str, Any], early_run: str) -> dict[str, tuple[str, str]]:
    """Return each call's path, and a text that shows its reply to be the right one."""
    none = '"total":0'
    queries = {
        "no filter": ("", "user-"),
        "a deep page": (f"cursor={early_run}", "user-"),
        "a large trigger": (f"trigger={large['triggerId']}", "user-"),
        "a small trigger": (f"trigger={small['triggerId']}", small["id"]),
        "a subscriber": ("subscriber=user-1", "user-1"),
        "a common workflow": ("workflow=later", "user-"),
        "a rare workflow": ("workflow=rare", small["id"]),
        "a common status": ("status=waiting", "user-"),
        "a rare status": ("status=completed", '"completed"'),
        "a status that no run has": ("status=failed", none),
        "a status that a common workflow lacks": ("workflow=later&status=failed", none),
        "a status that a large trigger lacks": (f"trigger={large['triggerId']}&status=failed", none),
    }
    return {
        **{f"runs, {name}": (f"/runs?{query}", text) for name, (query, text) in queries.items()},
        "a large trigger": (f"/triggers/{large['triggerId']}", '"status":"waiting"'),
        "a small trigger": (f"/triggers/{small['triggerId']}", '"waiting":1'),
    }


async def cancel(load: Load, key: str, workflow: str, bodies: Iterable[dict[str, Any]], count: int) -> float:
    """Return the median milliseconds of cancellations that should each find `count` runs."""
    times = []
    for body in bodies:
        started = time.perf_counter()
        reply = await load.call(key, "POST", f"workflows/{workflow}/cancel", body)
        times.append(1000 * (time.perf_counter() - started))
        if reply["count"] != count:
            raise Broken(f"{body} should cancel {count} runs, and cancelled {reply['count']}")
    return median(times)


@scenario()
async def waiting_runs(stack: Stack) -> list[Figure]:
    """Idle CPU and memory before and after a million runs are waiting, and how long the calls about them take."""
    (server, port), count = start_with_resend(stack), stack.scaled(1_000_000)
    api, target = server.create_tenant(), TARGET if stack.production else None
    async with load_on(server.url) as load:

        async def continue_run(run: dict[str, Any], mark: str) -> None:
            load.expected.add(mark)
            await load.call(api.key, "POST", f"runs/{run['id']}/continue", {})
            await load.wait([mark])

        await set_up(load, api.key, port, later=STEPS, rare=STEPS)
        await load.call(api.key, "PUT", "subscribers/ada", {"name": "Ada", "email": "ada@mail.example"})
        rare = await start_runs(load, api, "rare", SAMPLES + 2)
        await continue_run(rare.pop(), f"rare{SAMPLES + 1}")
        (cpu, wait), memory = await cost_at_rest(stack, server, load, api.key), megabytes(server.worker.pid)

        later = await start_runs(load, api, "later", 5)
        found = await asyncio.to_thread(fill, server, "runs", api.tenant["id"], count)
        cpu_then, wait_then = await cost_at_rest(stack, server, load, api.key)
        memory_then = megabytes(server.worker.pid)

        times = {
            name: median(call(api, path, text) for _ in range(SAMPLES))
            for name, (path, text) in searches(later[0], rare[0], found["early_run"]).items()
        }
        small = ({"cancellationKey": f"rare{number}"} for number in range(SAMPLES))
        times["cancelling a small trigger"] = await cancel(load, api.key, "rare", small, 1)
        people = ({"cancellationKey": "later0", "subscribers": [f"user-{n + 1}"]} for n in range(SAMPLES))
        times["cancelling one person of a large trigger"] = await cancel(load, api.key, "later", people, 1)
        whole = await cancel(load, api.key, "later", [{"cancellationKey": "later1"}], count // 10 + 1)
        await continue_run(rare.pop(), f"rare{SAMPLES}")
    refuse_strays(load)
    return [
        Figure("before: share of a core", cpu, "%"),
        Figure("with them: share of a core", cpu_then, "%"),
        Figure("idle CPU, of that before", cpu_then / cpu, "×", at_most=1.2),
        Figure("a webhook's p50, of that before", wait_then / wait, "×", at_most=1.5),
        Figure("the worker's memory before", memory, "MB"),
        Figure("its memory with them", memory_then, "MB", at_most=1.1 * memory),
        *(Figure(name, taken, "ms", target) for name, taken in times.items()),
        Figure("cancelling a large trigger", whole / 1000, "s"),
    ]
