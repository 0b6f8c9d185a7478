"""The sender of a tenant's emails that name none."""

from emails.message import Mailbox
from emails.models import DefaultSender, Domain
from tenants.models import Tenant


def default_sender(tenant: Tenant) -> Mailbox | None:
    found = DefaultSender.objects.filter(tenant=tenant).values_list("name", "address").first()
    return Mailbox(*found) if found else None


def usual_sender(tenant: Tenant) -> Mailbox | None:
    """Return the default sender, or else noreply at the first domain that is usable."""
    if sender := default_sender(tenant):
        return sender
    domain = Domain.objects.filter(tenant=tenant, usable=True).first()
    return Mailbox("", f"noreply@{domain.name}") if domain else None


def set_default_sender(tenant: Tenant, sender: Mailbox) -> None:
    DefaultSender.objects.update_or_create(tenant=tenant, defaults=sender._asdict())


def clear_default_sender(tenant: Tenant) -> None:
    DefaultSender.objects.filter(tenant=tenant).delete()
