"""A tenant's templates. Saving or deleting one only retires its version, which accepted mail goes on using."""

import hashlib
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from content.fields import TEMPLATE_NAME
from content.models import Template
from content.rendering import PARTS, check
from jobs.channels import CHANNELS
from jobs.content import open_parts
from jobs.models import CapturedMessage, Content, Job
from notifykit.core.api.fields import built
from notifykit.core.db.batches import batches_of_ids
from notifykit.core.errors import Conflict, Invalid, NotFound
from notifykit.core.ids import first_id_at
from recipients.erasure import Person
from tenants.lifecycle import lock_tenant
from tenants.models import Tenant

MAX_TEMPLATES = 1000
# Longer than any request that took a version just before it was retired, and than any difference between clocks.
MARGIN = timedelta(hours=6)

# An app that keeps messages which are not jobs yet adds a function here. It returns whether the tenant with this id
# has any from before this time, which may need a retired version.
unqueued_checks: list[Callable[[UUID, datetime], bool]] = []


class Outdated(Conflict):
    pass


def current_templates(tenant: Tenant) -> QuerySet[Template]:
    return Template.objects.filter(tenant=tenant, retired_at=None).order_by("name")


def find_template(tenant: Tenant, name: str) -> Template:
    if TEMPLATE_NAME.fullmatch(name) and (template := current_templates(tenant).filter(name=name).first()):
        return template
    raise NotFound("There is no template with this name")


def revision_of(template: Template | None) -> str:
    """Return a value that changes with every change to a template. It is empty if there is no template."""
    return hashlib.sha256(f"{template.id} {template.sample}".encode()).hexdigest()[:32] if template else ""


def save_template(
    tenant: Tenant,
    name: str,
    *,
    subject: str,
    html: str = "",
    text: str = "",
    sample: str | None = None,
    replacing: str | None = None,
) -> Template:
    """Make or replace a template. Raise `Outdated` if that would undo a change made since the revision `replacing`."""
    new = Template(tenant=tenant, name=name, subject=subject, html=html, text=text)
    check(new)
    with transaction.atomic():
        lock_tenant(tenant)
        old = current_templates(tenant).filter(name=name).first()
        if old is None and current_templates(tenant).count() >= MAX_TEMPLATES:
            raise Invalid(f"A tenant has at most {MAX_TEMPLATES:,} templates. Delete one first.")
        same_parts = old is not None and all(getattr(old, part) == getattr(new, part) for part in PARTS)
        is_repeat = old is not None and same_parts and sample == old.sample
        if replacing not in (None, revision_of(old)) and not is_repeat:
            raise Outdated("This template was changed or deleted after you opened it, so nothing was saved")
        if old and same_parts:
            new = old
        else:
            retire(tenant, name)
        new.sample = sample if sample is not None else old.sample if old else ""
        new.save()
    return new


@transaction.atomic
def delete_template(tenant: Tenant, name: str, *, revision: str | None = None) -> None:
    lock_tenant(tenant)
    template = find_template(tenant, name)
    if revision not in (None, revision_of(template)):
        raise Outdated("This template was changed after you opened it, so it was not deleted")
    retire(tenant, name)


def retire(tenant: Tenant, name: str) -> None:
    current_templates(tenant).filter(name=name).update(retired_at=timezone.now(), sealed_sample=b"")


def purge_versions() -> Iterator[None]:
    retired = Template.objects.filter(retired_at__lt=timezone.now() - MARGIN).defer("subject", "html", "text")
    for ids in batches_of_ids(retired):
        for version in retired.filter(id__in=ids):
            yield from purge_unless_needed(version, version.retired_at or timezone.now())


def purge_unless_needed(version: Template, retired_at: datetime) -> Iterator[None]:
    """Delete a retired version that no job needs. The next search starts where this one stops."""
    if any(has_unqueued(version.tenant_id, retired_at + MARGIN) for has_unqueued in unqueued_checks):
        return
    channels = [name for name, channel in CHANNELS.items() if "template" in built(channel.schema).fields]
    row = Template.objects.filter(id=version.id)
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


def jobs_needing(version: Template, job_ids: list[UUID]) -> Iterator[UUID]:
    for model in Content, CapturedMessage:
        for stored in model.objects.filter(pk__in=job_ids).iterator(chunk_size=10):
            if str(version.id).encode() in open_parts(version.tenant_id, stored).body:
                yield stored.job_id


@transaction.atomic
def erase_from_samples(person: Person) -> None:
    sampled = current_templates(person.tenant).exclude(sealed_sample=b"").only("tenant", "sealed_sample")
    theirs = [template.id for template in sampled.iterator(chunk_size=1) if person.is_in(template.sample)]
    Template.objects.filter(id__in=theirs).update(sealed_sample=b"")
