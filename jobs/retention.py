"""Erase content and purge history. It leaves jobs that have not ended, and failures that nobody has dismissed."""

from collections.abc import Iterator
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from jobs import content, sandbox, time_limit
from jobs.models import Alert, CapturedMessage, Heartbeat, IdempotencyKey, Job, PastPause, State
from notifykit.core.db.batches import BATCH_SIZE, batches_of_ids, delete_in_batches
from notifykit.core.ids import first_id_at
from tenants.keys import clear_caches
from tenants.models import Tenant

MAX_CONTENT_DAYS = 3650
IDEMPOTENCY_KEYS_LAST = timedelta(days=14)
INBOX_LASTS = timedelta(days=7)
PAST_PAUSES_LAST = timedelta(days=30)

DONE_WITH = Q(state__in=(State.COMPLETED, State.CANCELLED)) | Q(state=State.FAILED, dismissed=True)


@transaction.atomic
def keep_content_for(tenant: Tenant, days: int) -> None:
    Tenant.objects.filter(id=tenant.id).update(content_days=days)
    transaction.on_commit(clear_caches)


def erase_old_content() -> Iterator[None]:
    erasable = Job.objects.filter(erasable=True)
    for days in Tenant.objects.values_list("content_days", flat=True).distinct():
        old = erasable.filter(finished_at__lt=timezone.now() - timedelta(days=days))
        for tenant in Tenant.objects.filter(Exists(old.filter(tenant=OuterRef("id"))), content_days=days):
            while ids := list(
                old.filter(tenant=tenant).order_by("finished_at").values_list("id", flat=True)[:BATCH_SIZE]
            ):
                with transaction.atomic():
                    content.erase(ids)
                yield


def purge_history() -> Iterator[None]:
    for tenant in Tenant.objects.exclude(history_kept_until__gt=timezone.now()):
        if (days := tenant.limits.history_days) is None:
            continue
        cutoff = timezone.now() - timedelta(days=days)
        purgeable = DONE_WITH & Q(finished_at__lt=cutoff)
        for test in False, True:
            for ids in batches_of_ids(
                Job.objects.filter(purgeable, tenant=tenant, test=test, id__lt=first_id_at(cutoff))
            ):
                with transaction.atomic():
                    # Locked and checked again, because a dismissed job can be retried at this very moment.
                    still = Job.objects.filter(purgeable, id__in=ids).select_for_update(skip_locked=True)
                    purged = list(still.values_list("id", flat=True))
                    Job.objects.filter(id__in=purged).delete()
                    if test:
                        sandbox.give_back_room(tenant.id, purged)
                yield


def purge_leftovers() -> Iterator[None]:
    now = timezone.now()
    for rows in (
        IdempotencyKey.objects.filter(created_at__lt=now - IDEMPOTENCY_KEYS_LAST),
        CapturedMessage.objects.filter(created_at__lt=now - INBOX_LASTS),
        Alert.objects.filter(created_at__lt=now - timedelta(days=7)),
        # A job that has waited since before a pause ended can have been paused again for most of the time since.
        PastPause.objects.filter(lifted_at__lt=now - time_limit.limit() - PAST_PAUSES_LAST, released_up_to=None),
        Heartbeat.objects.filter(seen_at__lt=now - timedelta(hours=1)),
    ):
        yield from delete_in_batches(rows)
    yield from sandbox.purge_surplus_keys()
