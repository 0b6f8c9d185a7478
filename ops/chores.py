"""Chores that delete what is no longer needed: deleted tenants, and expired sessions, cache entries and invitations."""

from collections.abc import Iterator
from datetime import timedelta

from django.contrib.sessions.models import Session
from django.utils import timezone

from jobs.models import Job, State
from notifykit.core.db.batches import delete_in_batches
from tenants.deletion import erase
from tenants.models import CacheEntry, Invitation, Tenant

# After this long every process knows of the deletion, and no longer accepts or starts the tenant's jobs.
GRACE = timedelta(seconds=10)


def erase_deleted_tenants() -> Iterator[None]:
    for tenant in Tenant.objects.filter(deleted_at__lt=timezone.now() - GRACE):
        if not Job.objects.filter(tenant=tenant, state=State.SENDING).exists():  # Let their results be recorded.
            yield from erase(Tenant.objects.filter(id=tenant.id))


def purge_expired() -> Iterator[None]:
    now = timezone.now()
    yield from delete_in_batches(Session.objects.filter(expire_date__lt=now))
    yield from delete_in_batches(CacheEntry.objects.filter(expires__lt=now))
    yield from delete_in_batches(Invitation.objects.filter(expires_at__lt=now))
