"""Tell the operator's Slack. An alert is stored with the change that caused it, and posted by a chore."""

import html
import json
import logging
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Max, Min, Sum
from django.utils import timezone

from jobs.models import Alert, Incident, Job
from notifykit.core.net import http
from tenants.lifecycle import cached_tenant

# A burst is posted once it has been quiet for a moment, or has gone on this long.
QUIET = timedelta(seconds=2)
LONGEST_WAIT = timedelta(seconds=30)
RETRY = timedelta(seconds=10)
MAX_LINES = 10
EXPECTED_FAILURES = {"suppressed", "endpoint_deleted"}

logger = logging.getLogger(__name__)


def alert(subject: str, detail: str = "", count: int = 1) -> None:
    if settings.SLACK_WEBHOOK_URL:
        Alert.objects.create(subject=subject, detail=detail, count=count)


def alert_failures(jobs: Sequence[Job]) -> None:
    causes = {job: (job.tenant_id, job.channel, job.error_code) for job in jobs if is_worth_an_alert(job)}
    counts = Counter(causes.values())
    for cause, job in {cause: job for job, cause in causes.items()}.items():
        subject = f"Failed {job.channel} for {cached_tenant(job.tenant_id)} ({job.error_code})"
        alert(subject, f"job {job.id}: {job.error_message}", counts[cause])


def is_worth_an_alert(job: Job) -> bool:
    return not job.test and job.error_code not in EXPECTED_FAILURES


@transaction.atomic
def report_trouble(name: str, text: str) -> None:
    """Alerts once, however many workers report it and however long it lasts."""
    if Incident.objects.update_or_create(name=name, defaults={"seen_at": timezone.now()})[1]:
        logger.warning("%s", text)
        alert(text)


def report_all_clear(name: str, text: str, *, quiet_for: timedelta = timedelta()) -> None:
    over = Incident.objects.filter(name=name, seen_at__lte=timezone.now() - quiet_for)
    if over.exists():
        with transaction.atomic():
            if over.delete()[0]:
                logger.info("%s", text)
                alert(text)


def post_alerts() -> timedelta | None:
    now = timezone.now()
    span = Alert.objects.aggregate(oldest=Min("created_at"), newest=Max("created_at"))
    if not settings.SLACK_WEBHOOK_URL or span["oldest"] is None:
        return None
    if now - span["newest"] < QUIET and now - span["oldest"] < LONGEST_WAIT:
        return None
    ids = list(Alert.objects.order_by("id").values_list("id", flat=True)[:10_000])
    if problem := post(fold(ids)):
        logger.warning("Alerts are waiting, because NOTIFYKIT_SLACK_WEBHOOK_URL does not take them: %s", problem)
        return RETRY
    with transaction.atomic():
        Alert.objects.filter(id__in=ids).delete()
    return None


def fold(ids: Sequence[int]) -> str:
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
    """Gives what went wrong, if anything did."""
    body = json.dumps({"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False}).encode()
    headers = {"Content-Type": "application/json"}
    try:
        reply = http.request("POST", settings.SLACK_WEBHOOK_URL, headers=headers, body=body, guarded=False)
    except (http.ConnectFailed, http.ReplyLost) as error:
        return str(error)
    return None if reply.status == 200 else f"it answered {reply.status}"
