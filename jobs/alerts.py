"""Alerts for the operator's Slack. An alert is stored with the change that caused it, and posted by a chore."""

import html
import logging
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Max, Min, Sum
from django.utils import timezone

from jobs.models import Alert, Incident, Job
from jobs.outcomes import STOPPED
from notifykit.core.net.services import CallFailed, call_json
from tenants.lifecycle import cached_tenant

# A burst is posted once it has been quiet for a moment, or has gone on this long.
QUIET = timedelta(seconds=2)
LONGEST_WAIT = timedelta(seconds=30)
RETRY = timedelta(seconds=10)
MAX_LINES = 10
EXPECTED_FAILURES = {STOPPED, "endpoint_deleted"}

logger = logging.getLogger(__name__)


def alert(subject: str, detail: str = "", count: int = 1) -> None:
    if settings.SLACK_WEBHOOK_URL:
        Alert.objects.create(subject=subject, detail=detail, count=count)


def alert_failures(jobs: Sequence[Job]) -> None:
    """Store one alert for each tenant, channel and error among these failed jobs."""
    by_cause = defaultdict(list)
    for job in jobs:
        if not job.test and job.error_code not in EXPECTED_FAILURES:
            by_cause[job.tenant_id, job.channel, job.error_code].append(job)
    for (tenant_id, channel, code), failed in by_cause.items():
        subject = f"Failed {channel} for {cached_tenant(tenant_id)} ({code})"
        alert(subject, f"job {failed[-1].id}: {failed[-1].error_message}", len(failed))


@transaction.atomic
def report_incident(name: str, text: str) -> None:
    """Log an incident and alert the operator once, however many workers report it and however long it lasts."""
    _, created = Incident.objects.update_or_create(name=name, defaults={"seen_at": timezone.now()})
    if created:
        logger.warning("%s", text)
        alert(text)


def resolve_incident(name: str, text: str, *, quiet_for: timedelta = timedelta()) -> None:
    """Close an incident that has not been reported for `quiet_for`, and say so once."""
    resolved = Incident.objects.filter(name=name, seen_at__lte=timezone.now() - quiet_for)
    if resolved.exists():
        with transaction.atomic():
            deleted, _ = resolved.delete()
            if deleted:
                logger.info("%s", text)
                alert(text)


def post_alerts() -> timedelta | None:
    """Post the waiting alerts as one message. If that fails, return when to retry."""
    now = timezone.now()
    span = Alert.objects.aggregate(oldest=Min("created_at"), newest=Max("created_at"))
    if not settings.SLACK_WEBHOOK_URL or span["oldest"] is None:
        return None
    if now - span["newest"] < QUIET and now - span["oldest"] < LONGEST_WAIT:
        return None
    ids = list(Alert.objects.order_by("id").values_list("id", flat=True)[:10_000])
    problem = post(summarise(ids))
    if problem:
        logger.warning("Alerts are waiting, because NOTIFYKIT_SLACK_WEBHOOK_URL does not accept them: %s", problem)
        return RETRY
    with transaction.atomic():  # SQLite's writers queue only for transactions.
        Alert.objects.filter(id__in=ids).delete()
    return None


def summarise(ids: Sequence[int]) -> str:
    groups = Alert.objects.filter(id__in=ids).values("subject").annotate(total=Sum("count"), last=Max("id"))
    ordered = list(groups.order_by("last"))
    shown, rest = ordered[:MAX_LINES], ordered[MAX_LINES:]
    details = dict(Alert.objects.filter(id__in=[group["last"] for group in shown]).values_list("id", "detail"))
    lines = [line_for(group["subject"], group["total"], details[group["last"]]) for group in shown]
    if rest:
        lines.append(f"And {sum(group['total'] for group in rest):,} more of {len(rest):,} other kinds.")
    return "\n".join([*lines, f"{settings.PUBLIC_URL}/admin/"])


def line_for(subject: str, count: int, detail: str) -> str:
    times = f"{count:,} times: " if count > 1 else ""
    latest = f". {'Latest ' if count > 1 else 'See '}{detail}" if detail else ""
    return " ".join(f"{times}{subject}{latest}".split())[:350]


def post(text: str) -> str | None:
    """Post a message to Slack, and return what went wrong, if anything did."""
    message = {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False}
    try:
        status, _ = call_json("POST", settings.SLACK_WEBHOOK_URL, message, timeout=settings.SEND_TIMEOUT_SECONDS)
    except CallFailed as error:
        return str(error)
    return None if status == 200 else f"it answered {status}"
