"""A tenant's templates and layouts. Saving or deleting one only retires its version, which accepted mail still uses."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from content.fields import TEMPLATE_NAME
from content.models import Layout, Template, Version
from content.rendering import check
from jobs.channels import CHANNELS
from jobs.content import open_parts
from jobs.models import CapturedMessage, Content, Job
from notifykit.core.api.fields import built
from notifykit.core.db.batches import batches_of_ids
from notifykit.core.errors import Conflict, Invalid, NotFound, Outdated
from notifykit.core.ids import first_id_at
from recipients.erasure import Person
from tenants.lifecycle import lock_tenant
from tenants.models import Tenant

MAX_NAMES = 1000  # Of templates, and of layouts.
VERSIONS_LISTED = 20
LISTED_FOR = timedelta(days=30)
# Longer than any request that took a version just before it was retired, and than any difference between clocks.
MARGIN = timedelta(hours=6)

# An app that keeps messages which are not jobs yet adds a function here. It returns whether the tenant with this id
# has any from before this time, which may need a retired version.
unqueued_checks: list[Callable[[UUID, datetime], bool]] = []

Kind = TypeVar("Kind", bound=Version)


def current(kind: type[Kind], tenant: Tenant) -> QuerySet[Kind]:
    return kind._default_manager.filter(tenant=tenant, retired_at=None).order_by("name")


def find(kind: type[Kind], tenant: Tenant, name: str) -> Kind:
    if TEMPLATE_NAME.fullmatch(name) and (version := current(kind, tenant).filter(name=name).first()):
        return version
    raise NotFound(f"There is no {kind.noun} with this name")


def current_templates(tenant: Tenant) -> QuerySet[Template]:
    return current(Template, tenant)


def find_template(tenant: Tenant, name: str) -> Template:
    return find(Template, tenant, name)


def template_called(tenant: Tenant, name: str) -> Template:
    """Return the template that a request's `template` names, or raise `Invalid`."""
    try:
        return find_template(tenant, name)
    except NotFound:
        raise Invalid(f"there is no template called {name}", field="template", code="no_template") from None


def templates_using(layout: Version) -> QuerySet[Template]:
    return current_templates(layout.tenant).filter(layout_name=layout.name)


def earlier_versions(version: Kind) -> QuerySet[Kind]:
    """Return the earlier versions that can still be restored, newest first."""
    same_name = type(version)._default_manager.filter(tenant=version.tenant_id, name=version.name)
    return same_name.filter(listed_until__gt=timezone.now()).order_by("-retired_at", "-id")


def revision_of(version: Version | None) -> str:
    """Return a value that changes with every change to a template or a layout. It is empty if there is none."""
    return hashlib.sha256(f"{version.id} {version.sample}".encode()).hexdigest()[:32] if version else ""


def save_template(tenant: Tenant, name: str, **fields: Any) -> Template:
    return save(Template(tenant=tenant, name=name, **fields))


def save(new: Kind, *, sample: str | None = None, replacing: str | None = None) -> Kind:
    """Make `new` the current version. Raise `Outdated` if that would undo a change since the revision `replacing`."""
    check(new)
    named = current(type(new), new.tenant)
    with transaction.atomic():
        lock_tenant(new.tenant)
        old = named.filter(name=new.name).first()
        if old is None and named.count() >= MAX_NAMES:
            raise Invalid(f"A tenant has at most {MAX_NAMES:,} {new.noun}s. Delete one first.")
        is_unchanged = old is not None and old.definition == new.definition
        is_repeat = old is not None and is_unchanged and sample == old.sample
        if replacing not in (None, revision_of(old)) and not is_repeat:
            raise Outdated(f"This {new.noun} was changed or deleted after you opened it, so nothing was saved")
        if isinstance(new, Template):
            new.layout = new.find_layout()  # Under the lock, so that it cannot be deleted meanwhile.
        if old and is_unchanged:
            new = old
        else:
            store_versions(type(new), new.tenant, [new])
        if sample is not None:
            new.sample = sample
            new.save(update_fields=["sealed_sample"])
    return new


def store_versions(kind: type[Kind], tenant: Tenant, versions: Sequence[Kind]) -> None:
    """Make checked versions current, with the samples of those that they replace. Call it with the tenant locked."""
    names = [version.name for version in versions]
    replaced = current(kind, tenant).filter(name__in=names).only("tenant", "name", "sealed_sample")
    samples = {old.name: old.sample for old in replaced}
    for version in versions:
        version.sample = samples.get(version.name, "")  # Encrypted again, because its key may be on its way out.
    retire(kind, tenant, samples.keys(), keep_listed=VERSIONS_LISTED)
    kind._default_manager.bulk_create(versions)


@transaction.atomic
def delete(kind: type[Version], tenant: Tenant, name: str, *, revision: str | None = None) -> None:
    lock_tenant(tenant)
    version = find(kind, tenant, name)
    if revision not in (None, revision_of(version)):
        raise Outdated(f"This {kind.noun} was changed after you opened it, so it was not deleted")
    if kind is Layout and (users := list(templates_using(version).values_list("name", flat=True))):
        listed = ", ".join(users[:5]) + (f" and {len(users) - 5} more" if len(users) > 5 else "")
        raise Conflict(f"This layout cannot be deleted while templates use it: {listed}", code="layout_in_use")
    retire(kind, tenant, [name])


def retire(kind: type[Version], tenant: Tenant, names: Collection[str], *, keep_listed: int = 0) -> None:
    """Retire these names' current versions, and leave only the newest `keep_listed` of each to be restored."""
    now, rows = timezone.now(), kind._default_manager.filter(tenant=tenant, name__in=names)
    rows.filter(retired_at=None).update(retired_at=now, listed_until=now + LISTED_FOR, sealed_sample=b"")
    age = Window(RowNumber(), partition_by="name", order_by=("-retired_at", "-id"))
    too_old = rows.filter(listed_until__gt=now).annotate(age=age).filter(age__gt=keep_listed)
    kind._default_manager.filter(id__in=too_old.values("id")).update(listed_until=None)


def purge_versions() -> Iterator[None]:
    now = timezone.now()
    for kind in Template, Layout:
        unlisted = kind.objects.filter(retired_at__lt=now - MARGIN).exclude(listed_until__gt=now)
        for ids in batches_of_ids(unlisted):
            for version in unlisted.filter(id__in=ids).defer(*kind.PARTS, "locales"):
                yield from purge_unless_needed(version, version.retired_at or now)


def purge_unless_needed(version: Version, retired_at: datetime) -> Iterator[None]:
    """Delete a retired version that no job needs. The next search starts where this one stops."""
    if any(has_unqueued(version.tenant_id, retired_at + MARGIN) for has_unqueued in unqueued_checks):
        return
    channels = [name for name, channel in CHANNELS.items() if "template" in built(channel.schema).fields]
    row = type(version)._default_manager.filter(id=version.id)
    first, last = version.needed_from or first_id_at(version.created_at - MARGIN), first_id_at(retired_at + MARGIN)
    jobs = Job.objects.filter(tenant=version.tenant_id, test__in=(False, True), channel__in=channels, id__gte=first)
    jobs = jobs.filter(Q(id__lte=last) | ~Q(campaign=""))  # An interrupted upload can make its jobs much later.
    for ids in batches_of_ids(jobs):
        needing = min(jobs_needing(version, ids), default=None)
        with transaction.atomic():
            row.update(needed_from=needing or ids[-1])
        yield
        if needing:
            return
    with transaction.atomic():
        row.delete()
    yield


def jobs_needing(version: Version, job_ids: list[UUID]) -> Iterator[UUID]:
    for model in Content, CapturedMessage:
        for stored in model.objects.filter(pk__in=job_ids).iterator(chunk_size=10):
            if str(version.id).encode() in open_parts(version.tenant_id, stored).body:
                yield stored.job_id


@transaction.atomic
def erase_from_samples(person: Person) -> None:
    for kind in Template, Layout:
        sampled = current(kind, person.tenant).exclude(sealed_sample=b"").only("tenant", "sealed_sample")
        theirs = [version.id for version in sampled.iterator(chunk_size=1) if person.is_in(version.sample)]
        kind.objects.filter(id__in=theirs).update(sealed_sample=b"")
