"""A tenant's templates. Saving or deleting one only retires its version, which accepted mail goes on using."""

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
from notifykit.core.errors import Invalid, NotFound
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


def current_templates(tenant: Tenant) -> QuerySet[Template]:
    return Template.objects.filter(tenant=tenant, retired_at=None).order_by("name")


def find_template(tenant: Tenant, name: str) -> Template:
    if TEMPLATE_NAME.fullmatch(name) and (template := current_templates(tenant).filter(name=name).first()):
        return template
    raise NotFound("There is no template with this name")


def save_template(
    tenant: Tenant, name: str, *, subject: str, html: str = "", text: str = "", sample: str | None = None
) -> Template:
    new = Template(tenant=tenant, name=name, subject=subject, html=html, text=text)
    check(new)
    with transaction.atomic():
        lock_tenant(tenant)
        old = current_templates(tenant).filter(name=name).first()
        if old is None and current_templates(tenant).count() >= MAX_TEMPLATES:
            raise Invalid(f"A tenant has at most {MAX_TEMPLATES:,} templates. Delete one first.")
        if old and all(getattr(old, part) == getattr(new, part) for part in PARTS):
            new = old
        else:
            retire(tenant, name)
        new.sample = sample if sample is not None else old.sample if old else ""
        new.save()
    return new


@transaction.atomic
def delete_template(tenant: Tenant, name: str) -> None:
    lock_tenant(tenant)
    retire(tenant, find_template(tenant, name).name)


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
