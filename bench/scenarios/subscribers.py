"""How long the pages and calls about subscribers take, when there are many."""

import time
from statistics import median

from bench.registry import Broken, Figure, scenario
from bench.scenarios.pages import SAMPLES, TARGET, fill, load
from bench.stack import Stack
from tests.support.client import Api

# Each search, and the id of a subscriber that is on its first page.
SEARCHES = {
    "a common word": ("smith", "user-"),
    "a rare word": ("quayle", "user-5"),
    "two words": ("maria+quayle", "user-5"),
    "no match": ("nobody", ""),
    "an exact id": ("user-{last}", "user-{last}"),
    "a phone number": ("%2B44+7410+000003", "user-3"),
}


@scenario()
async def subscribers(stack: Stack) -> list[Figure]:
    """How long subscribers' pages, searches and lists take, in a tenant with a million of them and a million jobs."""
    deployment, count = stack.start(), stack.scaled(1_000_000)
    api = deployment.create_tenant()
    found = fill(deployment, "people", api.tenant["id"], count) | {"last": str(count), "deep": str(count // 21 + 1)}
    home, times = f"{deployment.url}/t/{api.tenant['id']}", {}
    for name, (path, text) in dashboard_pages().items():
        url = f"{home}/{path.format_map(found)}"
        times[name] = median(load(url, found["cookie"], text.format_map(found)) for _ in range(SAMPLES))
    for name, (path, text) in api_calls().items():
        times[f"API, {name}"] = median(
            call(api, path.format_map(found), text.format_map(found)) for _ in range(SAMPLES)
        )
    return [Figure(name, taken, "ms", TARGET if stack.production else None) for name, taken in times.items()]


def dashboard_pages() -> dict[str, tuple[str, str]]:
    """Return each page's path, and a text that shows it to be the right one."""
    return {
        "all": ("subscribers/", "Older"),
        "a deep page": ("subscribers/?before={early}", "Newest"),
        **{name: (f"subscribers/?q={q}", text or "No subscriber matches") for name, (q, text) in SEARCHES.items()},
        "one with many jobs": ("subscribers/{busy}/", "Older"),
        "a deep page of their jobs": ("subscribers/{busy}/?before={early_job}", "Newest"),
        "one with one job": ("subscribers/{quiet}/", "/jobs/0"),
        "lists": ("lists/", "everyone"),
        "a list of everyone": ("lists/everyone/", "Older"),
        "a deep page of that list": ("lists/everyone/?before={early}", "Newest"),
        "a small list": ("lists/small/", "Older"),
        "topics": ("topics/", "topic-0"),
    }


def api_calls() -> dict[str, tuple[str, str]]:
    return {
        "all": ("/subscribers", "user-{last}"),
        "a deep page by cursor": ("/subscribers?cursor={early}", "user-"),
        "a deep page by number": ("/subscribers?page={deep}", "user-"),
        **{name: (f"/subscribers?q={q}", text or '"total":0') for name, (q, text) in SEARCHES.items()},
        "many jobs": ("/subscribers/user-1/jobs", "completed"),
        "a deep page of jobs": ("/subscribers/user-1/jobs?cursor={early_job}", "completed"),
        "a list of everyone": ("/lists/everyone/members", "user-{last}"),
        "a deep page of that list by cursor": ("/lists/everyone/members?cursor={early}", "user-"),
        "a deep page of that list by number": ("/lists/everyone/members?page={deep}", "user-"),
        "a small list": ("/lists/small/members", "user-"),
    }


def call(api: Api, path: str, text: str) -> float:
    started = time.perf_counter()
    reply = api.get(path)
    taken = 1000 * (time.perf_counter() - started)
    if text not in reply.content.decode():
        raise Broken(f"{path} should return {text}")
    return taken
