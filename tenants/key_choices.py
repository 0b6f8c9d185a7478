"""The list of someone's keys on a form that ends their access, each ticked to be revoked."""

from collections.abc import Iterable
from uuid import UUID

from django.http import HttpRequest
from django.template.loader import render_to_string

from notifykit.core.ids import parse_id
from tenants.models import ApiKey


def key_choices(keys: Iterable[ApiKey], *, name_tenants: bool = False) -> str:
    return render_to_string("tenants/key_choices.html", {"keys": keys, "name_tenants": name_tenants})


def unticked_keys(request: HttpRequest) -> set[UUID]:
    """Return the keys to keep. One that was made after the form was opened is not among them."""
    unticked = set(request.POST.get("listed", "").split()) - set(request.POST.getlist("revoke"))
    return {key_id for text in unticked if (key_id := parse_id(text))}
