"""How long pages take beside a large history."""

import json
import time
from statistics import median
from urllib.request import Request, urlopen

from bench.registry import Broken, Figure, scenario
from bench.stack import Stack

SAMPLES = 5
TARGET = 300


@scenario()
async def pages(stack: Stack) -> list[Figure]:
    """How long the dashboard's and the console's pages take, when one tenant has a million jobs."""
    deployment = stack.start()
    tenant_id = deployment.create_tenant().tenant["id"]
    code = f"from bench.archive import main; main({tenant_id!r}, {stack.scaled(1_000_000)})"
    process = deployment.spawn("shell", "--no-imports", "--command", code)
    if process.popen.wait():
        raise Broken(process.log)
    archive = json.loads(process.log.splitlines()[-1])
    target = TARGET if stack.production else None
    return [
        Figure(name, median(load(deployment.url + path, archive["cookie"], text) for _ in range(SAMPLES)), "ms", target)
        for name, (path, text) in pages_of(f"/t/{tenant_id}", archive["early_job"]).items()
    ]


def pages_of(home: str, early_job: str) -> dict[str, tuple[str, str]]:
    """Return each page's path, and a text that shows it to be the right one."""
    searches = {
        "no filter": ("", "Older"),
        "a deep page": (f"before={early_job}", "Newest"),
        "a job id": (f"q={early_job}", "Timeline"),
        "a rare recipient": ("q=reader7@example.com", ">reader7@example.com</a>"),
        "a common recipient": ("q=often@example.com", "Older"),
        "a common status": ("status=completed", "Older"),
        "failed": ("status=failed", "Older"),
        "a rare status, cancelled": ("status=cancelled", "rare</td>"),
        "a rare status, pending": ("status=pending", "Scheduled for"),
        "a common type": ("type=email", "Older"),
        "a rare type": ("type=webhook", "hooks.example"),
        "a common campaign": ("q=current", "Older"),
        "a large, old campaign": ("campaign=old", "Older"),
        "a rare campaign": ("q=rare", "rare</td>"),
        "a type that a common campaign lacks": ("campaign=current&type=webhook", "No jobs match"),
        "a status that a common recipient lacks": ("q=often@example.com&status=cancelled", "No jobs match"),
    }
    return {
        **{f"jobs, {name}": (f"{home}/jobs/?{query}", text) for name, (query, text) in searches.items()},
        "overview": (f"{home}/", "Overview"),
        "campaigns": (f"{home}/campaigns/", "current"),
        "console": ("/admin/", "/admin/logout/"),
        "dead letters": ("/admin/jobs/deadletter/", "result_list"),
    }


def load(url: str, cookie: str, text: str) -> float:
    started = time.perf_counter()
    with urlopen(Request(url, headers={"Cookie": cookie})) as reply:
        page = reply.read().decode()
    if text not in page:
        raise Broken(f"{url} should show {text}")
    return 1000 * (time.perf_counter() - started)
