"""Makes a set of changes, all or none."""

from collections.abc import Sequence

from django.db import transaction

from configuration.kinds import KINDS
from configuration.models import Applied
from configuration.planning import CREATE, DELETE, UPDATE, Change, check_changes
from configuration.reading import applied_revisions
from notifykit.core.errors import Outdated
from tenants.lifecycle import lock_tenant
from tenants.models import Tenant

Snapshot = dict[str, dict[str, object]]  # By kind and name: a value that differs after every save.


def apply_changes(tenant: Tenant, changes: Sequence[Change], *, dry_run: bool) -> None:
    """Check and make the changes.

    The checks are slow, so they come before the transaction, which only confirms that nothing has changed since.
    """
    before = snapshot(tenant)
    check_changes(tenant, changes)
    if dry_run:
        return
    with transaction.atomic():
        lock_tenant(tenant)
        if snapshot(tenant) != before:
            raise Outdated("The configuration changed while these changes were checked, so none was made")
        for kind in KINDS:
            of_kind = [change for change in changes if change.kind is kind]
            if rows := [change.row for change in of_kind if change.action in (CREATE, UPDATE)]:
                kind.store(tenant, rows)
            if names := [change.name for change in of_kind if change.action == DELETE]:
                kind.delete(tenant, names)
        record_revisions(tenant, changes, before)


def snapshot(tenant: Tenant) -> Snapshot:
    return {kind.field: dict(kind.rows(tenant).values_list(kind.name_column, kind.change_column)) for kind in KINDS}


def record_revisions(tenant: Tenant, changes: Sequence[Change], existing: Snapshot) -> None:
    """Note the revision of each item in the request, and forget the items that no longer exist."""
    revisions = {
        kind: {name: revision for name, revision in applied.items() if name in existing[kind]}
        for kind, applied in applied_revisions(tenant).items()
    }
    for change in changes:
        if change.revision:
            revisions[change.kind.field][change.name] = change.revision
        else:
            revisions[change.kind.field].pop(change.name, None)
    Applied.objects.update_or_create(tenant=tenant, defaults={"revisions": revisions})
