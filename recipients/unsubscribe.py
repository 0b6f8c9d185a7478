"""Unsubscribe links, and the page that they lead to.

A link's token carries the address, encrypted, so it needs no row and outlives its job.
AES-SIV takes no nonce, so a job's link is the same each time that it is made.
"""

import hmac
from typing import NamedTuple
from uuid import UUID

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.http import urlsafe_base64_decode, urlsafe_base64_encode
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from jobs.events import receive_events
from jobs.models import Job
from jobs.outcomes import Event
from recipients.models import DEFAULT_CHANNEL
from recipients.preferences.choices import Source
from recipients.suppressions.lists import Entry, Reason, hash_key_of, suppress_reported
from tenants.models import Tenant

PAGE = "recipients/unsubscribe.html"


class Link(NamedTuple):
    tenant_id: UUID
    job_id: UUID
    test: bool
    topic: str = ""


def link_key_of(tenant_id: UUID) -> bytes | None:
    secret = hash_key_of(tenant_id)
    return secret and hmac.digest(secret, b"unsubscribe links", "sha512")


def make_token(key: bytes, link: Link, address: str) -> str:
    text = f"{address}\n{link.topic}" if link.topic else address
    sealed = AESSIV(key).encrypt(link.job_id.bytes + bytes([link.test]) + text.encode(), None)
    return urlsafe_base64_encode(link.tenant_id.bytes + sealed)


def read_token(token: str) -> tuple[Link, str] | None:
    try:
        given = urlsafe_base64_decode(token)
        if (key := link_key_of(tenant_id := UUID(bytes=given[:16]))) is None:
            return None
        plain = AESSIV(key).decrypt(given[16:], None)
    except (ValueError, InvalidTag):
        return None
    address, _, topic = plain[17:].decode().partition("\n")
    return Link(tenant_id, UUID(bytes=plain[:16]), bool(plain[16]), topic), address


@transaction.atomic
def unsubscribe(link: Link, address: str, source: str) -> None:
    """Unsubscribe an address. It is safe to repeat. A test key's link leaves its event, and suppresses nobody."""
    if job := Job.objects.filter(tenant=link.tenant_id, id=link.job_id).first():
        receive_events([(job, Event("unsubscribed", address, key="unsubscribed/link"))])
    if not link.test:
        entry = Entry(address, Reason.UNSUBSCRIBE, topic=link.topic)
        suppress_reported(link.tenant_id, DEFAULT_CHANNEL, [(link.job_id, entry)], source)


@csrf_exempt  # The token is the proof, and mailbox providers post without cookies.
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def unsubscribe_page(request: HttpRequest, token: str) -> HttpResponse:
    """Show the page, and unsubscribe on a POST. Only that acts, because scanners follow every link in a mail."""
    if (found := read_token(token)) is None:
        return render(request, PAGE, status=404)
    link, address = found
    if done := request.method == "POST":
        unsubscribe(link, address, Source.ONE_CLICK if "List-Unsubscribe" in request.POST else Source.PAGE)
    tenant = Tenant.objects.get(id=link.tenant_id)
    return render(request, PAGE, {"sender": tenant.name, "test": link.test, "done": done})


urlpatterns = [path("u/<str:token>", unsubscribe_page)]
