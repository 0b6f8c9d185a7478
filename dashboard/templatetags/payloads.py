"""Filters for a message, as its channel describes it."""

from django import template

from dashboard.destinations import places_of
from notifykit.core.api.fields import Fields
from tenants.models import Tenant

register = template.Library()

ADDRESS_LABELS = {"to": "To", "cc": "Cc", "bcc": "Bcc", "replyTo": "Reply to"}


@register.filter
def address_lines(email: Fields) -> list[tuple[str, str]]:
    given = [(label, email[field]) for field, label in ADDRESS_LABELS.items() if email[field]]
    return [(label, value if isinstance(value, str) else ", ".join(value)) for label, value in given]


@register.filter
def pairs(headers: Fields) -> list[tuple[str, str]]:
    """In a template, `headers.items` would find a header of that name first."""
    return list(headers.items())


@register.filter
def url_for_people(url: str, tenant: Tenant) -> str:
    """An event holds its endpoint's id in place of a URL."""
    place = places_of(tenant, [url])[url]
    return place.endpoint.url if place.endpoint else place.name
