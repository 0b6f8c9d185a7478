"""Unsubscribe links. A link's token carries the address, encrypted, so it needs no row and outlives its job."""

import struct
from typing import NamedTuple
from uuid import UUID

from django.db import transaction

from jobs.events import receive_events
from jobs.models import Job
from jobs.outcomes import Event
from notifykit.core.ids import new_id
from recipients.models import DEFAULT_CHANNEL
from recipients.suppressions.lists import Entry, Listing, Reason, entries_among, suppress_reported
from recipients.tokens import key_for, seal, sealed_length, unseal

PURPOSE = b"unsubscribe links"
EVENT_KEY = "unsubscribed/link"
HEAD = struct.Struct("16s?")  # The job's id, and whether a test key made it.


class Link(NamedTuple):
    tenant_id: UUID
    job_id: UUID
    test: bool
    topic: str = ""


def link_key_of(tenant_id: UUID) -> bytes | None:
    return key_for(tenant_id, PURPOSE)


def make_token(key: bytes, link: Link, address: str) -> str:
    return seal(key, link.tenant_id, HEAD.pack(link.job_id.bytes, link.test) + tail_of(address, link.topic))


def token_length(address: str, topic: str) -> int:
    """Return the length of what `make_token` would return, without the work of encrypting."""
    return sealed_length(HEAD.size + len(tail_of(address, topic)))


def tail_of(address: str, topic: str) -> bytes:
    return (f"{address}\n{topic}" if topic else address).encode()


def read_token(token: str) -> tuple[Link, str] | None:
    if (found := unseal(token, PURPOSE)) is None:
        return None
    tenant_id, plain = found
    job_id, test = HEAD.unpack_from(plain)
    address, _, topic = plain[HEAD.size :].decode().partition("\n")
    return Link(tenant_id, UUID(bytes=job_id), test, topic), address


@transaction.atomic
def unsubscribe(link: Link, address: str, topic: str, source: str) -> None:
    """Unsubscribe a link's address from a topic or, with none, from all marketing. It is safe to repeat.

    A test key's link leaves its event, and suppresses nobody.
    """
    if topic in (link.topic, ""):  # To leave some other topic says nothing about this email.
        add_event(link, address, topic)
    if not link.test:
        entry = Entry(address, Reason.UNSUBSCRIBE, topic=topic)
        suppress_reported(link.tenant_id, DEFAULT_CHANNEL, [(link.job_id, entry)], source)


def add_event(link: Link, address: str, topic: str) -> None:
    """Give the link's job an `unsubscribed` event. It gets another only if the address is not unsubscribed now."""
    if (job := Job.objects.filter(tenant=link.tenant_id, id=link.job_id).first()) is None:
        return
    was_first = receive_events([(job, Event("unsubscribed", address, key=EVENT_KEY))])
    if was_first or link.test:
        return
    listed = entries_among(link.tenant_id, DEFAULT_CHANNEL, [address]).get(address, ())
    if Listing(Reason.UNSUBSCRIBE, topic) not in listed:
        receive_events([(job, Event("unsubscribed", address, key=f"{EVENT_KEY}/{new_id()}"))])
