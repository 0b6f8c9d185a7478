"""What a large history costs intake and turns."""

import json

from bench.registry import Broken, Figure, scenario
from bench.stack import Stack, stop


@scenario()
async def million(stack: Stack) -> list[Figure]:
    """The cost of accepting a job and of a turn's claim, beside a million completed, scheduled or paused jobs."""
    figures = []
    for kind in "completed", "scheduled", "paused":
        deployment = stack.start()
        stop(deployment)  # A worker would take the ready jobs.
        tenant_id = deployment.create_tenant().tenant["id"]
        code = f"from bench.costs import main; main({tenant_id!r}, {kind!r}, {stack.scaled(1_000_000)})"
        process = deployment.spawn("shell", "--no-imports", "--command", code)
        if process.popen.wait():
            raise Broken(process.log)
        for step, costs in json.loads(process.log.splitlines()[-1]).items():
            without = costs.pop("without")
            figures.append(Figure(f"{step} without the {kind}", without, "ms"))
            if parking := costs.pop("parking", None):
                figures.append(Figure("a turn that also parks a batch of them", parking, "ms"))
            for statistics, cost in costs.items():
                figures.append(Figure(f"{step} with them, {statistics} statistics", cost / without, "×", at_most=1.5))
    return figures
