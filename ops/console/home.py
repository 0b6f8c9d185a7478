"""The console's home page: what is wrong, and then the figures behind it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from django.urls import reverse
from django.utils import timezone

from emails.platform import missing_for_platform_mail
from jobs.models import Heartbeat
from jobs.monitoring.backlog import (
    LATEST,
    Backlog,
    all_queues,
    backlog_by_lane,
    backlog_by_queue,
    failures_by_cause,
    holding_windows,
)
from jobs.monitoring.health import LONG_WAIT, is_broker_up, live_workers
from jobs.options import Lane
from jobs.pauses import whole_pauses
from tenants.lifecycle import PLATFORM_ID
from tenants.models import Tenant

MAX_ROWS = 15


class Problem(NamedTuple):
    tone: str
    title: str
    advice: str
    link: tuple[str, str] | None = None


def status() -> dict[str, Any]:
    lanes, workers = backlog_by_lane(), list(live_workers().order_by("name"))
    causes, paused = failures_by_cause(), whole_pauses().filter(tenant=None).exists()
    down = holding_windows().select_related("tenant").order_by("down_since", "id")
    return {
        "now": timezone.now(),
        "problems": [*sending_problems(workers, paused), *lesser_problems(lanes)],
        "paused": paused,
        "total": sum(lanes.values(), Backlog()),
        "lanes": worst_lanes(lanes),
        "lane_count": len(lanes),
        "workers": workers,
        "queue_count": len(all_queues()),
        "causes": causes[:MAX_ROWS],
        "failed": sum(cause["count"] for cause in causes),
        "latest": LATEST,
        "destinations": list(down[:MAX_ROWS]),
        "destination_count": down.count(),
    }


def sending_problems(workers: list[Heartbeat], paused: bool) -> Iterator[Problem]:
    served = {queue for worker in workers for queue in worker.queues}
    if not workers:
        yield Problem("bad", "No worker is alive.", "Jobs are accepted, but none is sent. Run “notifykit worker”.")
    elif unserved := [queue for queue in all_queues() if queue not in served]:
        advice = "Jobs there wait until one does. Run “notifykit worker”, which serves every queue."
        yield Problem("bad", f"No worker serves {', '.join(unserved)}.", advice)
    if paused:
        yield Problem("bad", "Everything is paused.", "Jobs are accepted and held, and so are sign-in codes.")
    if not is_broker_up():
        yield Problem("bad", "Redis is not answering.", "Nothing is lost, but jobs wait a few seconds longer.")


def lesser_problems(lanes: Mapping[Lane, Backlog]) -> Iterator[Problem]:
    if slow := [queue for queue, backlog in backlog_by_queue(lanes).items() if backlog.oldest_wait > LONG_WAIT]:
        title = f"Jobs have waited over {LONG_WAIT.seconds // 60} minutes in {', '.join(slow)}."
        yield Problem("warn", title, "The backlog below shows whose they are.")
    if missing := missing_for_platform_mail():
        advice = f"Sign-in codes and invitations reach nobody until it has {missing}."
        link = "Set it up", reverse("providers", args=[PLATFORM_ID])
        yield Problem("warn", "The platform's mail goes to its inbox.", advice, link)


def worst_lanes(lanes: Mapping[Lane, Backlog]) -> list[tuple[Tenant, Lane, Backlog]]:
    worst = sorted(lanes, key=lambda lane: (lanes[lane].oldest_wait, lanes[lane].held), reverse=True)[:MAX_ROWS]
    tenants = Tenant.objects.in_bulk({lane.tenant_id for lane in worst})
    return [(tenants[lane.tenant_id], lane, lanes[lane]) for lane in worst if lane.tenant_id in tenants]
