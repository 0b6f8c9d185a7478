"""Applies STOP and START to a tenant's suppression list. Of a number's keywords, the one that was sent last decides."""

from collections.abc import Sequence
from uuid import UUID

from django.db import transaction

from jobs.events import digest
from providers.events.base import Keyword
from recipients.models import Erasure, PreferenceChange
from recipients.preferences.choices import Kind, Source
from recipients.subscribers.search import subscribers_at
from recipients.suppressions.lists import Entry, Reason, ensure_hash_key, entries_for, hashes_of, suppress
from sms.message import CHANNEL
from sms.models import ReceivedKeyword
from sms.settings import locked_settings


@transaction.atomic
def apply_keywords(tenant_id: UUID, keywords: Sequence[Keyword]) -> None:
    locked_settings(tenant_id)  # So that a STOP and a START that arrive together see each other.
    ensure_hash_key(tenant_id)
    hashes = hashes_of(tenant_id, {keyword.address for keyword in keywords})
    for keyword in keywords:
        theirs = ReceivedKeyword.objects.filter(tenant=tenant_id, number=hashes[keyword.address])
        fields = {"stops": keyword.stops, "sent_at": keyword.sent_at}
        row, is_new = theirs.get_or_create(
            tenant_id=tenant_id, number=hashes[keyword.address], key=digest(keyword.key), defaults=fields
        )
        if is_new and theirs.latest("sent_at", "stops", "id") == row:  # In a tie, STOP wins.
            change_list(tenant_id, keyword, row.number)


def change_list(tenant_id: UUID, keyword: Keyword, hashed: str) -> None:
    """Add or remove the number's block, and record that if it is a change. An erased number is stored as its hash."""
    number = keyword.address
    block = entries_for(tenant_id, CHANNEL, number).filter(reason=Reason.REPLIED_STOP)
    if block.exists() == keyword.stops:
        return
    is_erased = Erasure.objects.filter(tenant=tenant_id, digest=hashed).exists()
    if keyword.stops:
        entry = Entry(number, Reason.REPLIED_STOP, keyword.sent_at)
        suppress(tenant_id, CHANNEL, [entry], Source.PROVIDER, erased=[number] if is_erased else [])
    else:
        block.delete()
    subscriber_ids: list[UUID | None] = list(subscribers_at(tenant_id, CHANNEL, [number]).values_list("id", flat=True))
    PreferenceChange.objects.bulk_create(
        PreferenceChange(
            tenant_id=tenant_id,
            subscriber_id=subscriber_id,
            address=hashed if is_erased else number,
            kind=Kind.KEYWORD,
            channel=CHANNEL,
            value="STOP" if keyword.stops else "START",
            source=Source.PROVIDER,
            created_at=keyword.sent_at,
        )
        for subscriber_id in subscriber_ids or [None]
    )
