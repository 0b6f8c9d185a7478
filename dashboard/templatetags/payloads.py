"""Filters for a message, as its channel describes it."""

from django import template

from dashboard.destinations import describe_destinations
from notifykit.core.api.fields import Fields
from tenants.models import Tenant

ADDRESS_LABELS = {"to": "To", "cc": "Cc", "bcc": "Bcc", "replyTo": "Reply to"}

register = template.Library()


@register.filter
def address_lines(email: Fields) -> list[tuple[str, str]]:
    present = [(label, email[field]) for field, label in ADDRESS_LABELS.items() if email[field]]
    return [(label, value if isinstance(value, str) else ", ".join(value)) for label, value in present]


@register.filter
def pairs(headers: Fields) -> list[tuple[str, str]]:
    """Return a dict's items. In a template, `headers.items` would first look for a header of that name."""
    return list(headers.items())


@register.filter
def readable_url(url: str, tenant: Tenant) -> str:
    """Return a webhook's URL. An event stores its endpoint's id in place of one."""
    destination = describe_destinations(tenant, [url])[url]
    return destination.endpoint.url if destination.endpoint else destination.name
