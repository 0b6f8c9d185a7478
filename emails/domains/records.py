"""A domain's status at each provider, and what the DNS shows of its records. Only the provider verifies."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from django.conf import settings

from emails.adapters.base import DnsRecord, RemoteDomain
from emails.message import CHANNEL
from emails.models import Domain, Registration
from notifykit.core.api.fields import Fields, storable
from providers.models import Provider

if TYPE_CHECKING:
    from dns.rdata import Rdata

TIMEOUT_SECONDS = 2
MAX_NAME = 253
MAX_FOUND = 10
MAX_VALUE = 2000


def describe_records(remote: RemoteDomain, *, look: bool) -> list[Fields]:
    """Return the records as they are stored and shown."""

    def describe(record: DnsRecord) -> Fields:
        verified = remote.verified if record.verified is None else record.verified
        found = look_up(record.name, record.type) if look and not verified else None
        return {
            "type": storable(record.type, 10).upper(),
            "name": storable(record.name, MAX_VALUE),
            "value": storable(record.value, MAX_VALUE),
            "priority": record.priority,
            "status": "verified" if verified else compare(record, found),
            "found": shown_values(found),
        }

    with ThreadPoolExecutor(4, thread_name_prefix="dns") as pool:
        return list(pool.map(describe, remote.records))


def shown_values(found: Sequence[str] | None) -> list[str]:
    return [storable(value, MAX_VALUE) for value in (found or [])[:MAX_FOUND]]


def compare(record: DnsRecord, found: Sequence[str] | None) -> str:
    if found is None:
        return "unchecked"
    if not found:
        return "missing"
    same = any(comparable(value, record.type) == comparable(record.value, record.type) for value in found)
    return "published" if same else "wrong"


def comparable(value: str, record_type: str) -> str:
    return value.strip('"') if record_type.upper() == "TXT" else value.lower().removesuffix(".")


def compare_dkim(public_key: str, found: Sequence[str] | None) -> str:
    """Return the status of a DKIM key's record. A receiver may read any record at the name, so each must be right."""
    if found is None:
        return "unchecked"
    if not found:
        return "missing"
    return "published" if all(has_dkim_key(value, public_key) for value in found) else "wrong"


def has_dkim_key(value: str, public_key: str) -> bool:
    """Return whether a receiver could verify our signatures with this record (RFC 6376, 3.6.1)."""
    from dkim.util import InvalidTagValueList, parse_tag_value

    try:
        tags = {name: b"".join(text.split()) for name, text in parse_tag_value(value.encode()).items()}
    except InvalidTagValueList:
        return False
    return (
        tags.get(b"p") == public_key.encode()
        and tags.get(b"v", b"DKIM1") == b"DKIM1"
        and tags.get(b"k", b"rsa") == b"rsa"
        and b"sha256" in tags.get(b"h", b"sha256").split(b":")
        and not {b"*", b"email"}.isdisjoint(tags.get(b"s", b"*").split(b":"))
    )


def spf_records(name: str) -> list[str] | None:
    """Return the domain's SPF records, of which it should have one, or None if the DNS does not answer."""
    found = look_up(name, "TXT")
    if found is None:
        return None
    return shown_values([value for value in found if value.lower().partition(" ")[0] == "v=spf1"])


def has_dmarc(name: str) -> bool | None:
    """Return whether the domain or a parent has a DMARC policy, or None if the DNS does not answer."""
    labels = name.split(".")
    for start in sorted({0, *range(max(len(labels) - 4, 0), len(labels) - 1)}):
        found = look_up(".".join(["_dmarc", *labels[start:]]), "TXT")
        if found is None:
            return None
        if any(value.replace(" ", "").lower().startswith("v=dmarc1") for value in found):
            return True
    return False


def look_up(name: str, record_type: str) -> list[str] | None:
    """Return a name's records of one type, or None if the DNS does not answer."""
    import dns.exception  # Late, so that a process which checks no domain never pays for it.
    import dns.resolver

    try:
        resolver = dns.resolver.Resolver(configure=settings.DNS_SERVER is None)
        if settings.DNS_SERVER:
            resolver.port = settings.DNS_SERVER[1]
            resolver.nameservers = [settings.DNS_SERVER[0]]
        answer = resolver.resolve(f"{name.removesuffix('.')}.", record_type, lifetime=TIMEOUT_SECONDS)
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
        return []
    except dns.exception.DNSException:
        return None
    return sorted(value_of(record) for record in answer)


def value_of(record: "Rdata") -> str:
    from dns.rdtypes.txtbase import TXTBase

    if isinstance(record, TXTBase):
        return b"".join(record.strings).decode(errors="replace")  # A long value comes in pieces.
    return str(getattr(record, "exchange", record)).removesuffix(".")


@dataclass(frozen=True)
class DomainStatus:
    provider: Provider
    status: str
    message: str | None
    records: Sequence[Fields] = ()
    problem: str | None = None
    checked_at: datetime | None = None


def statuses_of(domain: Domain) -> list[DomainStatus]:
    """Return its status at each provider. For many domains, prefetch `registrations` and `tenant__providers`."""
    registrations = {registration.provider_id: registration for registration in domain.registrations.all()}
    return [
        managed(provider, registrations[provider.id]) if provider.id in registrations else unmanaged(provider, domain)
        for provider in domain.tenant.providers.all()
        if provider.channel == CHANNEL
    ]


def unmanaged(provider: Provider, domain: Domain) -> DomainStatus:
    message = (
        f"These {provider.label} credentials cannot manage domains, so the provider's own check stands "
        "in. Set the domain up there."
    )
    return DomainStatus(provider, "unmanaged", message, problem=provider.problems.get(domain.name, {}).get("message"))


def managed(provider: Provider, registration: Registration) -> DomainStatus:
    return DomainStatus(
        provider,
        "verified" if registration.verified else "pending",
        advice(registration, provider.label),
        registration.records,
        registration.problem or None,
        registration.checked_at,
    )


def advice(registration: Registration, provider_name: str) -> str | None:
    if faults := [fault(record) for record in registration.records if record["status"] in ("missing", "wrong")]:
        return " ".join(faults)
    if registration.verified:
        return None
    if not registration.remote_id:
        return f"{provider_name} does not have this domain yet. We keep trying."
    if any(record["status"] == "unchecked" for record in registration.records):
        return "Publish these records in your DNS, then verify the domain."
    return f"The records are published. {provider_name} has yet to confirm them."


def fault(record: Fields) -> str:
    subject = f"The {record['type']} record at {record['name']}"
    return f"{subject} is wrong: found {', '.join(record['found'])}." if record["found"] else f"{subject} is missing."
