"""A tenant's templates. Saving or deleting one only retires its version, which accepted mail goes on using."""

from collections.abc import Collection
from functools import partial

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from campaigns.models import Template
from campaigns.templates.rendering import PARTS, check, render
from notifykit.core.errors import Invalid, NotFound
from providers.drafts import Version
from providers.fields import TEMPLATE_NAME
from tenants.members import lock
from tenants.models import Tenant

MAX_TEMPLATES = 1000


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
        lock(tenant)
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
    lock(tenant)
    retire(tenant, find_template(tenant, name).name)


def retire(tenant: Tenant, name: str) -> None:
    current_templates(tenant).filter(name=name).update(retired_at=timezone.now(), sample="")


class Library:
    """What the email channel knows of templates."""

    def current(self, tenant: Tenant, name: str) -> Version | None:
        template = current_templates(tenant).filter(name=name).first()
        return version_of(template) if template else None

    def versions(self, ids: Collection[str]) -> list[Version]:
        return [version_of(template) for template in Template.objects.filter(id__in=ids)]


def version_of(template: Template) -> Version:
    return Version(str(template.id), template.tenant_id, partial(render, template))
