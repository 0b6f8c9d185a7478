"""What templates cost, at intake and in the worker. Test keys send them, so no email leaves."""

import asyncio
import time

import urllib3

from bench.load import load_on
from bench.registry import Broken, Figure, scenario
from bench.stack import Stack
from tests.support.newsletter import NEWSLETTER, reader

LOOP = "{% for i in (1..16000) %}{% assign a = i %}{% endfor %}Hi"
COSTLY = {"subject": LOOP, "html": LOOP, "text": LOOP}


def post_batch(url: str, key: str, items: list[dict[str, object]], status: int) -> float:
    emails = [{"type": "email", "to": f"p{number}@mail.example", **item} for number, item in enumerate(items)]
    started, path = time.monotonic(), f"{url}/api/v1/notifications/batch"
    reply = urllib3.request("POST", path, json={"notifications": emails}, headers={"X-API-Key": key}, timeout=600)
    if reply.status != status:
        raise Broken(f"A batch of {len(items)} returned {reply.status}: {reply.data[:300]!r}")
    return time.monotonic() - started


@scenario()
async def rendering(stack: Stack) -> list[Figure]:
    """Batches of 1,000 costly emails and 1,000 newsletters, then another tenant's wait while costly ones are sent."""
    server = stack.start()
    mailer, quiet = server.create_tenant("Mailer"), server.create_tenant("Quiet").key
    key, test_key = mailer.key, mailer.tenant["testApiKey"]
    async with load_on(server.url) as load:
        await load.call(key, "PUT", "templates/costly", COSTLY)
        await load.call(key, "PUT", "templates/news", NEWSLETTER)
        await load.warm_up(quiet)
        alone, _ = await load.percentiles(await load.send(quiet, 30, "/fast", pause=0.03))

        send_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 86_400))
        news = [{"template": "news", "variables": reader(n), "sendAt": send_at} for n in range(stack.scaled(1000))]
        refused = await asyncio.to_thread(post_batch, server.url, test_key, [{"template": "costly"}] * 1000, 400)
        accepted = await asyncio.to_thread(post_batch, server.url, test_key, news[:1000], 202)

        pause = await load.call(key, "POST", "pauses", {})  # So that the worker meets them all at once.
        for _ in range(25):
            await asyncio.to_thread(post_batch, server.url, test_key, [{"template": "costly"}] * 4, 202)
        if (await load.call(test_key, "GET", "inbox?limit=1"))["data"]:
            raise Broken("The pause did not hold the costly emails")
        await load.call(key, "DELETE", f"pauses/{pause['id']}")
        await asyncio.sleep(1)
        p50, p99 = await load.percentiles(await load.send(quiet, 30, "/fast", pause=0.03))
    return [
        Figure("1,000 costly emails are refused in", refused, "s", at_most=3),
        Figure("1,000 newsletters are accepted in", accepted, "s"),
        Figure("other tenant's p50 alone", alone, "ms"),
        Figure("its p50 while 100 costly emails are sent", p50, "ms"),
        Figure("its p99 meanwhile", p99, "ms", at_most=1000),
    ]
