"""Finds a tenant's subscribers: by id, by address, or by part of what they are called."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from uuid import UUID

from django.db.models import F, QuerySet

from jobs.channels import CHANNELS
from notifykit.core.api.pagination import Span
from notifykit.core.db.planning import preferring_indexes
from notifykit.core.db.sql import load, placeholders
from notifykit.core.errors import NotFound
from recipients.models import Subscriber
from tenants.models import Tenant

MAX_SEARCH_BYTES = 2400  # A row of a PostgreSQL index holds about 2,700.
MAX_SEARCH_WORDS = 5
TYPED_NUMBER = re.compile(r"[\s()+./-]*\d[\d\s()+./-]*")
# Letters that carry their accent in themselves, so that no decomposition removes it.
PLAIN_LETTERS = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "ı": "i", "’": "'"})


def subscribers_of(tenant: Tenant) -> QuerySet[Subscriber]:
    return Subscriber.objects.filter(tenant=tenant)


def subscribers_called(tenant: Tenant, external_ids: Collection[str]) -> list[Subscriber]:
    # In SQL, because every trigger asks, and each message of a batch.
    sql = f"SELECT * FROM recipients_subscriber WHERE tenant_id = %s AND external_id IN {placeholders(external_ids)}"
    return load(Subscriber, sql, tenant.id, *external_ids) if external_ids else []


def subscriber_or_none(tenant: Tenant, external_id: str) -> Subscriber | None:
    return next(iter(subscribers_called(tenant, [external_id])), None)


def find_subscriber(tenant: Tenant, external_id: str) -> Subscriber:
    if (subscriber := subscriber_or_none(tenant, external_id)) is None:
        raise NotFound("There is no subscriber with this id")
    return subscriber


def addresses_of(subscriber: Subscriber) -> dict[str, str]:
    """Return a subscriber's normalized address on each channel where they have one."""
    columns = {name: channel.subscriber_column for name, channel in CHANNELS.items() if channel.subscriber_column}
    return {name: address for name, column in columns.items() if (address := getattr(subscriber, column))}


def all_addresses_of(subscriber: Subscriber) -> dict[str, list[str]]:
    """Return a subscriber's addresses by channel, also where they can have several, such as their devices."""
    found = {name: [address] for name, address in addresses_of(subscriber).items()}
    for name, channel in CHANNELS.items():
        if lookup := channel.subscriber_relation:
            related = Subscriber.objects.filter(id=subscriber.id).values_list(lookup, flat=True)
            if addresses := sorted(filter(None, related)):
                found[name] = addresses
    return found


def subscribers_at(tenant_id: UUID, channel: str, addresses: Collection[str]) -> QuerySet[Subscriber]:
    """Return the subscribers who have one of these normalized addresses. `addresses_of` says which."""
    if not (column := CHANNELS[channel].subscriber_column):
        return Subscriber.objects.none()
    return Subscriber.objects.filter(tenant=tenant_id, **{f"{column}__in": addresses})


def owners_of(tenant_id: UUID, channel: str, addresses: Collection[str]) -> list[tuple[str, Subscriber]]:
    """Return each of these addresses with each subscriber who has it, also where a subscriber can have several."""
    if not (lookup := CHANNELS[channel].subscriber_column or CHANNELS[channel].subscriber_relation):
        return []
    owners = Subscriber.objects.filter(tenant=tenant_id, **{f"{lookup}__in": addresses}).defer("sealed_data")
    return [(owner.address, owner) for owner in owners.annotate(address=F(lookup))]


def search_subscribers(tenant: Tenant, text: str) -> QuerySet[Subscriber]:
    """Return those who have each word of the text in their id, name, email address or phone number."""
    found = subscribers_of(tenant)
    for word in search_words(text):
        found = found.filter(search_text__contains=word)
    return found


@preferring_indexes()
def newest_subscribers(matches: QuerySet[Subscriber], span: Span) -> list[Subscriber]:
    return subscribers_with(span.ids_in(matches))


def subscribers_with(ids: Collection[UUID]) -> list[Subscriber]:
    return list(Subscriber.objects.filter(id__in=ids).order_by("-id"))


@preferring_indexes()
def count_matches(matches: QuerySet[Subscriber], span: Span, found: Sequence[Subscriber]) -> int:
    """Return how many match in all. It goes on from where the span ended, so the search is made only once."""
    if span.skip and not found:
        return matches.count()
    older = matches.filter(id__lt=found[-1].id).count() if len(found) == span.size else 0
    return span.skip + len(found) + older


def search_words(text: str) -> list[str]:
    if TYPED_NUMBER.fullmatch(text) and re.search(r"[\s()+]", text.strip()):
        return [re.sub(r"\D", "", text.replace("(0)", "")).lstrip("0")]
    return [word.strip('<>",') for word in folded(text).split()[:MAX_SEARCH_WORDS]]


def search_text_of(subscriber: Subscriber) -> str:
    parts = (subscriber.name, subscriber.email, subscriber.email_key, subscriber.phone, subscriber.external_id)
    text = " ".join(dict.fromkeys(folded(part) for part in parts if part))
    return text.encode()[:MAX_SEARCH_BYTES].decode(errors="ignore")


def folded(text: str) -> str:
    """Return text without case or accents, so that `zoe` finds `Zoë`."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).casefold().translate(PLAIN_LETTERS)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
