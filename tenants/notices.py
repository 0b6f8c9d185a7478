"""Emails to a tenant's owners."""

from collections.abc import Mapping

from django.conf import settings
from django.core.mail import send_mass_mail
from django.template.loader import render_to_string

from tenants.models import Member, Tenant, User


def notify_owners(tenant: Tenant, template: str, context: Mapping[str, object]) -> None:
    """Email a template, whose first line is the subject, to the owners. It commits with the caller's transaction."""
    text = render_to_string(template, {"tenant": tenant, "url": settings.PUBLIC_URL, **context})
    subject, _, body = text.strip().partition("\n")
    owners = User.objects.filter(memberships__tenant=tenant, memberships__role=Member.Role.OWNER, is_active=True)
    send_mass_mail([(" ".join(subject.split()), body.strip(), None, [owner.email]) for owner in owners])
