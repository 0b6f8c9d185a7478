"""A campaign to a list, from the request to its first email, and until every member is queued."""

import asyncio
import time
from uuid import UUID

from bench.load import Load, load_on
from bench.processes import megabytes
from bench.registry import Broken, Figure, scenario
from bench.stack import Stack
from tests.support.deployment import Deployment
from tests.support.ports import free_port

TEMPLATE = {
    "subject": "{{ subscriber.id }}",  # The receiver knows an email by its subject.
    "html": "<p>Hello {{ name }}. You have {{ points }} points.</p>" + "<p>The spring sale is here.</p>" * 300,
}


def seed(tenant_id: str, sizes: list[int]) -> None:
    """Make a list of each size, with the size as its key. Runs inside NotifyKit."""
    from django.db import transaction

    from notifykit.core.db.sql import as_param, insert_plan, insert_values
    from recipients.models import Membership, Subscriber, SubscriberList

    _, values_of, _ = insert_plan(Subscriber)
    for size in sizes:
        group = SubscriberList.objects.create(tenant_id=tenant_id, key=str(size), name=str(size), size=size)
        for start in range(0, size, 5000):
            people = []
            for number in range(start, min(start + 5000, size)):
                name = f"{size}-{number}"
                email = f"{name}@mail{number % 500}.example"
                person = Subscriber(
                    tenant_id=UUID(tenant_id), external_id=name, name=name, email=email, email_key=email
                )
                person.data = f'{{"points":{number}}}'
                people.append(person)
            rows = [list(map(as_param, values_of(person))) for person in people]
            with transaction.atomic():
                insert_values(Subscriber, rows)
                insert_values(Membership, [(group.id, person.id, person.created_at) for person in people])


async def add_lists(server: Deployment, tenant_id: str, sizes: list[int]) -> None:
    code = f"from {__name__} import seed; seed({tenant_id!r}, {sizes})"
    seeding = server.spawn("shell", "--no-imports", "--command", code)
    if await asyncio.to_thread(seeding.popen.wait):
        raise Broken(seeding.log)


async def send_list(load: Load, key: str, quiet: str, pid: int, size: int) -> tuple[float, float, float, list[str]]:
    """Return the seconds to the first email and to the last job, the greatest memory, and the other tenant's marks."""
    fields = {"list": str(size), "template": "sale", "from": "news@shop.example"}
    started, sizes, marks = time.monotonic(), [megabytes(pid)], []
    reply = await load.call(key, "POST", f"campaigns/{size}/recipients", fields)
    report = None if "operation" in reply else reply
    while report is None:
        marks += await load.send(quiet, 10, "/fast", pause=0.03)
        sizes.append(megabytes(pid))
        operation = await load.call(key, "GET", f"operations/{reply['operation'].rpartition('/')[2]}")
        report = operation["result"] or operation["error"]
    queued_after = time.monotonic() - started
    if report.get("queued") != size:
        raise Broken(f"A list of {size} ended with {str(report)[:300]}")
    await load.wait([f"{size}-0"])
    first = min(at for mark, at in load.receiver.arrived.items() if mark.startswith(f"{size}-"))
    await load.call(key, "POST", "pauses", {"campaign": str(size)})
    return first - started, queued_after, max(sizes), marks


@scenario()
async def list_campaign(stack: Stack) -> list[Figure]:
    """Mail a 9 KB template to lists of 10,000 and 100,000, while another tenant sends a webhook every 30 ms."""
    port, count = free_port(), stack.scaled(100_000)
    server = stack.start(NOTIFYKIT_URL="https://notify.example", NOTIFYKIT_RESEND_URL=f"http://127.0.0.1:{port}")
    mailer, quiet, tenth = server.create_tenant("Mailer"), server.create_tenant("Quiet").key, count // 10
    await add_lists(server, mailer.tenant["id"], [tenth, count])
    async with load_on(server.url) as load:
        await load.receiver.listen(port)
        await load.call(mailer.key, "POST", "providers", {"type": "RESEND", "apiKey": "re_benchmark_only"})
        await load.call(mailer.key, "PUT", "templates/sale", TEMPLATE)
        await load.warm_up(quiet)
        _, tenth_queued, tenth_memory, _ = await send_list(load, mailer.key, quiet, server.worker.pid, tenth)
        first, queued, memory, marks = await send_list(load, mailer.key, quiet, server.worker.pid, count)
        if not marks:
            raise Broken("The list was queued within its request, so nothing was timed. Use a larger --scale")
        sent = sum(mark.startswith(f"{count}-") for mark in load.receiver.arrived)
        p50, p99 = await load.percentiles(marks)
    return [
        Figure("from the request to the first email", first, "s", at_most=2),
        Figure("a tenth of the members are queued in", tenth_queued, "s"),
        Figure("all are queued in", queued, "s"),
        Figure("emails sent meanwhile", sent / queued, "/s"),
        Figure("greatest memory for a tenth", tenth_memory, "MB"),
        Figure("greatest memory for all", memory, "MB", at_most=1.25 * tenth_memory),
        Figure("other tenant's p50", p50, "ms"),
        Figure("other tenant's p99", p99, "ms", at_most=1000),
    ]
