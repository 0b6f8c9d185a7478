"""The console's home page: what is wrong, and then the figures behind it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone

from emails.platform import missing_for_platform_mail, pauses_on_platform_mail
from jobs.models import Heartbeat, Pause
from jobs.monitoring import health
from jobs.monitoring.backlog import (
    MAX_FAILURES_READ,
    QueueBacklog,
    all_queues,
    backlog_by_lane,
    failures_by_cause,
    holding_windows,
)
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
    """Return the page's template context."""
    lanes, workers = backlog_by_lane(), list(health.live_workers().order_by("name"))
    causes, paused = failures_by_cause(), list(whole_pauses().filter(tenant=None))
    down = holding_windows().select_related("tenant").order_by("down_since", "id")
    return {
        "now": timezone.now(),
        "problems": [*sending_problems(workers, bool(paused)), *narrower_pauses(paused), *warnings(lanes)],
        "paused": paused,
        "total": sum(lanes.values(), QueueBacklog()),
        "lanes": worst_lanes(lanes),
        "lane_count": len(lanes),
        "workers": workers,
        "queue_count": len(all_queues()),
        "causes": causes[:MAX_ROWS],
        "failed": sum(cause["count"] for cause in causes),
        "latest": MAX_FAILURES_READ,
        "destinations": list(down[:MAX_ROWS]),
        "destination_count": down.count(),
    }


def sending_problems(workers: list[Heartbeat], paused: bool) -> Iterator[Problem]:
    if not workers:
        yield Problem("bad", "No worker is alive.", "Jobs are accepted, but none is sent. Run “notifykit worker”.")
    elif unserved := health.unserved_queues(workers):
        advice = "Jobs there wait until one does. Run “notifykit worker”, which serves every queue."
        yield Problem("bad", f"No worker serves {', '.join(unserved)}.", advice)
    if paused:
        yield Problem("bad", "Everything is paused.", "Jobs are accepted and held, and so are sign-in codes.")
    if not health.is_broker_up():
        yield Problem("bad", "Redis is not answering.", "Nothing is lost, but jobs wait a few seconds longer.")


def narrower_pauses(on_everything: list[Pause]) -> Iterator[Problem]:
    """Yield a problem for a pause of the platform's mail, whoever made it, and one for the operator's other pauses."""
    link = "See the pauses", reverse("admin:jobs_pause_changelist")
    reported = [pause.id for pause in on_everything]
    if on_platform := list(pauses_on_platform_mail().exclude(id__in=reported).values_list("id", flat=True)):
        advice = "Sign-in codes, invitations and notices are held until you resume."
        yield Problem("bad", "The platform's mail is paused.", advice, link)
    if count := Pause.objects.filter(by=Pause.By.OPERATOR).exclude(id__in=[*reported, *on_platform]).count():
        title = f"An operator has paused some sending: {count:,} pause{pluralize(count)}."
        yield Problem("warn", title, "The jobs that match are held until you resume.", link)


def warnings(lanes: Mapping[Lane, QueueBacklog]) -> Iterator[Problem]:
    if slow := health.slow_queues(lanes):
        yield Problem("warn", f"{health.describe_wait(slow)}.", "The backlog below shows whose they are.")
    if missing := missing_for_platform_mail():
        advice = f"Sign-in codes and invitations reach nobody until it has {missing}."
        link = "Set it up", reverse("providers", args=[PLATFORM_ID])
        yield Problem("warn", "The platform's mail goes to its inbox.", advice, link)


def worst_lanes(lanes: Mapping[Lane, QueueBacklog]) -> list[tuple[Tenant, Lane, QueueBacklog]]:
    worst = sorted(lanes, key=lambda lane: (lanes[lane].oldest_wait, lanes[lane].held), reverse=True)[:MAX_ROWS]
    tenants = Tenant.objects.in_bulk({lane.tenant_id for lane in worst})
    return [(tenants[lane.tenant_id], lane, lanes[lane]) for lane in worst if lane.tenant_id in tenants]
