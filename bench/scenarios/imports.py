"""Subscribers and campaigns from a file. The campaigns are scheduled for a later year, so no email is sent."""

import asyncio
import time

import trustme
import urllib3

from bench.load import load_on
from bench.processes import megabytes
from bench.registry import Broken, Figure, scenario
from bench.stack import Stack
from tests.support.dates import LATER
from tests.support.smtp import SmtpServer

TEMPLATE = {
    "subject": "{{ first_name }}, your code is inside",
    "html": "<p>Hello {{ first_name }}. Use {{ code }} in {{ city }}.</p>" + "<p>The spring sale is here.</p>" * 300,
}


def upload(url: str, key: str, count: int) -> float:
    rows = "".join(f"person{n}@mail{n % 500}.example,Person {n},Lagos,SPRING-{n}\n" for n in range(count))
    file = ("people.csv", "Email,First name,City,Code\n" + rows)
    fields: dict[str, str | tuple[str, str]]
    fields = {"file": file, "template": "sale", "from": "news@shop.example", "sendAt": LATER}
    started, path = time.monotonic(), f"{url}/api/v1/campaigns/sale-{count}/recipients"
    reply = urllib3.request("POST", path, fields=fields, headers={"X-API-Key": key}, timeout=600, retries=False)
    if reply.status != 202 or reply.json()["data"]["queued"] != count:
        raise Broken(f"An upload of {count} rows returned {reply.status}: {reply.data[:300]!r}")
    return time.monotonic() - started


@scenario()
async def imports(stack: Stack) -> list[Figure]:
    """Upload 10,000 rows and then 100,000 for a 9 KB template, while another tenant sends a webhook every 30 ms."""
    server, count = stack.start(NOTIFYKIT_URL="https://notify.example"), stack.scaled(100_000)
    key, quiet = server.create_tenant("Mailer").key, server.create_tenant("Quiet").key
    pid = server.server.pid
    smtp = SmtpServer(trustme.CA(), security="none", username=None)
    stack.cleanup.callback(smtp.close)
    async with load_on(server.url) as load:
        await load.call(key, "POST", "providers", smtp.provider)
        await load.call(key, "PUT", "templates/sale", TEMPLATE)
        await load.warm_up(quiet)
        sizes, seconds, marks = [megabytes(pid)], [], []
        for rows in max(1, count // 10), count:
            uploading = asyncio.create_task(asyncio.to_thread(upload, server.url, key, rows))
            while not uploading.done():
                marks += await load.send(quiet, 5, "/fast", pause=0.03)
                sizes.append(megabytes(pid))
            seconds.append(await uploading)
        p50, p99 = await load.percentiles(marks)
    return [
        Figure("a tenth of the rows", seconds[0], "s"),
        Figure("all the rows", seconds[1], "s", at_most=15),
        Figure("ten times the rows take", seconds[1] / seconds[0], "times", at_most=13),
        Figure("memory of the serving process before", sizes[0], "MB"),
        Figure("its greatest memory meanwhile", max(sizes), "MB", at_most=200),
        Figure("other tenant's p50", p50, "ms"),
        Figure("other tenant's p99", p99, "ms", at_most=1000),
    ]


def import_people(url: str, key: str, count: int, outcome: str) -> float:
    rows = "".join(
        f"{n},person{n}@mail{n % 500}.example,Person,Number {n},de,Lagos,{'un' * (n % 20 == 0)}subscribed\n"
        for n in range(count)
    )
    file = ("people.csv", "User ID,Email,First name,Last name,Language,City,Status\n" + rows)
    fields: dict[str, str | tuple[str, str]] = {"file": file, "list": "all", "createList": "true"}
    started, path = time.monotonic(), f"{url}/api/v1/subscribers/import"
    reply = urllib3.request("POST", path, fields=fields, headers={"X-API-Key": key}, timeout=600, retries=False)
    if reply.status != 200 or reply.json()["data"][outcome] != count:
        raise Broken(f"An import of {count} subscribers returned {reply.status}: {reply.data[:300]!r}")
    return time.monotonic() - started


@scenario()
async def subscriber_imports(stack: Stack) -> list[Figure]:
    """Import 100,000 subscribers into a list, and then again, while another tenant sends a webhook every 30 ms."""
    server, count = stack.start(), stack.scaled(100_000)
    key, quiet = server.create_tenant("Importer").key, server.create_tenant("Quiet").key
    pid = server.server.pid
    async with load_on(server.url) as load:
        await load.warm_up(quiet)
        sizes, seconds, marks = [megabytes(pid)], [], []
        for outcome in "created", "updated":
            importing = asyncio.create_task(asyncio.to_thread(import_people, server.url, key, count, outcome))
            while not importing.done():
                marks += await load.send(quiet, 5, "/fast", pause=0.03)
                sizes.append(megabytes(pid))
            seconds.append(await importing)
        p50, p99 = await load.percentiles(marks)
    return [
        Figure("new subscribers", seconds[0], "s", at_most=120),
        Figure("the same file again", seconds[1], "s", at_most=120),
        Figure("memory of the serving process before", sizes[0], "MB"),
        Figure("its greatest memory meanwhile", max(sizes), "MB", at_most=200),
        Figure("other tenant's p50", p50, "ms"),
        Figure("other tenant's p99", p99, "ms", at_most=1000),
    ]
