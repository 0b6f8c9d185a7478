"""Deleting a tenant disables it at once. Its data is then erased a batch at a time, whichever app holds it."""

from collections.abc import Callable, Iterator
from typing import Any

from django.db import models, transaction
from django.db.models import QuerySet
from django.utils import timezone

from notifykit.core.db.batches import batches_of_ids
from notifykit.core.errors import Forbidden
from tenants.keys import clear_caches
from tenants.lifecycle import lock_tenant, withhold_free_quota
from tenants.models import Tenant

# Other apps add functions here, to act first or to object by raising a Refusal. They are called outside any
# transaction, so they may use the network, and again if the owner retries.
before_deletion: list[Callable[[Tenant], None]] = []

OWNED = (models.CASCADE, models.PROTECT, models.RESTRICT)


def delete_tenant(tenant: Tenant) -> None:
    if tenant.is_platform:
        raise Forbidden("The platform sends NotifyKit's own mail, and cannot be deleted.")
    for prepare in before_deletion:
        prepare(tenant)
    now = timezone.now()
    with transaction.atomic():
        lock_tenant(tenant)
        Tenant.objects.filter(id=tenant.id).update(deleted_at=now, suspended=True)
        tenant.keys.filter(revoked_at=None).update(revoked_at=now)
        withhold_free_quota(tenant)
        tenant.members.all().delete()
        tenant.invitations.all().delete()
    clear_caches()


def erase(rows: QuerySet[Any], ancestors: tuple[type[models.Model], ...] = ()) -> Iterator[None]:
    """Delete the rows, and before them all that belongs to them, so that no cascade makes a transaction large."""
    ancestors = (*ancestors, rows.model)
    relations = [
        field
        for field in rows.model._meta.get_fields(include_hidden=True)
        if isinstance(field, models.ManyToOneRel) and field.on_delete in OWNED and field.related_model not in ancestors
    ]
    for ids in batches_of_ids(rows):
        for relation in relations:
            children = relation.field.model._base_manager.filter(**{f"{relation.field.name}__pk__in": ids})
            yield from erase(children, ancestors)
        with transaction.atomic():  # SQLite's writers queue only for transactions.
            rows.filter(pk__in=ids).delete()
        yield
