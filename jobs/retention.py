"""Erases old content and purges history. It keeps unfinished jobs, and failures that nobody has dismissed."""

from collections.abc import Iterator
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from jobs import content, listeners, sandbox, time_limit
from jobs.models import WAS_STOPPED, Alert, CapturedMessage, Content, Heartbeat, IdempotencyKey, Job, PastPause, State
from notifykit.core.db.batches import BATCH_SIZE, batches_of_ids, delete_in_batches
from notifykit.core.ids import first_id_at
from tenants.keys import clear_caches
from tenants.models import Tenant

MAX_CONTENT_DAYS = 3650
KEEP_IDEMPOTENCY_KEYS = timedelta(days=14)
KEEP_CAPTURED_MESSAGES = timedelta(days=7)
KEEP_PAST_PAUSES = timedelta(days=30)

# One that an earlier release stopped is not erasable. It was stored as a failure, to be kept until it is dismissed.
STOPPED_FOR_GOOD = WAS_STOPPED & (Q(erasable=True) | ~Exists(Content.objects.filter(job=OuterRef("id"))))
PURGEABLE = Q(state__in=(State.COMPLETED, State.CANCELLED)) | Q(state=State.FAILED, dismissed=True) | STOPPED_FOR_GOOD


@transaction.atomic  # SQLite's writers queue only for transactions.
def keep_content_for(tenant: Tenant, days: int) -> None:
    Tenant.objects.filter(id=tenant.id).update(content_days=days)
    transaction.on_commit(clear_caches)


def erase_old_content() -> Iterator[None]:
    erasable = Job.objects.filter(erasable=True)
    for days in Tenant.objects.values_list("content_days", flat=True).distinct():
        old = erasable.filter(finished_at__lt=timezone.now() - timedelta(days=days))
        for tenant in Tenant.objects.filter(Exists(old.filter(tenant=OuterRef("id"))), content_days=days):
            oldest = old.filter(tenant=tenant).order_by("finished_at").values_list("id", flat=True)
            while ids := list(oldest[:BATCH_SIZE]):
                with transaction.atomic():
                    # Locked and checked again, because a stopped job can be retried at this very moment.
                    locked = old.filter(id__in=ids).order_by("id").select_for_update()
                    content.erase(list(locked.values_list("id", flat=True)))
                yield


def purge_history() -> Iterator[None]:
    for tenant in Tenant.objects.exclude(history_kept_until__gt=timezone.now()):
        if (days := tenant.limits.history_days) is None:
            continue
        cutoff = timezone.now() - timedelta(days=days)
        purgeable = PURGEABLE & Q(finished_at__lt=cutoff)
        for test in False, True:
            old = Job.objects.filter(purgeable, tenant=tenant, test=test, id__lt=first_id_at(cutoff))
            for ids in batches_of_ids(old):
                with transaction.atomic():
                    # Locked and checked again, because a failed job can be retried at this very moment.
                    locked = Job.objects.filter(purgeable, id__in=ids).select_for_update(skip_locked=True)
                    purged = list(locked.values_list("id", flat=True))
                    for listener in listeners.on_purging:
                        listener(purged)
                    Job.objects.filter(id__in=purged).delete()
                    if test:
                        sandbox.free_room(tenant.id, purged)
                yield


def purge_leftovers() -> Iterator[None]:
    now = timezone.now()
    for rows in (
        IdempotencyKey.objects.filter(created_at__lt=now - KEEP_IDEMPOTENCY_KEYS),
        CapturedMessage.objects.filter(created_at__lt=now - KEEP_CAPTURED_MESSAGES),
        Alert.objects.filter(created_at__lt=now - timedelta(days=7)),
        # A job that has waited since before a pause ended can have been paused again for most of the time since.
        PastPause.objects.filter(lifted_at__lt=now - time_limit.limit() - KEEP_PAST_PAUSES, released_up_to=None),
        Heartbeat.objects.filter(seen_at__lt=now - timedelta(hours=1)),
    ):
        yield from delete_in_batches(rows)
    yield from sandbox.purge_surplus_keys()
