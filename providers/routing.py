"""Which providers an email may go through, and in which order."""

from collections.abc import Sequence
from functools import cached_property
from uuid import UUID

from emails.models import Registration
from jobs.outcomes import Outage, Throttled
from providers.models import Provider

DOMAIN_UNCHECKED = "domain_unchecked"


class Routes:
    """One tenant's providers and domains, read at most once."""

    def __init__(self, tenant_id: UUID) -> None:
        self.tenant_id = tenant_id

    @cached_property
    def providers(self) -> list[Provider]:
        return list(Provider.objects.filter(tenant=self.tenant_id))

    @cached_property
    def registrations(self) -> dict[tuple[int, str], Registration]:
        rows = Registration.objects.filter(provider__in=self.providers).select_related("domain").defer("records")
        return {(row.provider_id, row.domain.name): row for row in rows}

    def named(self, pinned: Sequence[str]) -> list[Provider]:
        return [one for name in pinned for one in self.providers if one.type == name] if pinned else self.providers

    def for_email(self, pinned: Sequence[str], *, marketing: bool) -> list[Provider]:
        """Return the providers that an email may use. A campaign outlasts the ones that it names."""
        if (named := self.named(pinned)) and pinned:
            return named
        return [provider for provider in self.providers if provider.marketing] if marketing else named

    def takes(self, provider: Provider, domain: str) -> bool:
        """The provider judges a domain that is not registered there by us: it may know the sender in another way."""
        registration = self.registrations.get((provider.id, domain)) if provider.manages_domains else None
        return registration is None or registration.verified

    def admits(self, provider: Provider, domain: str) -> bool:
        """For new mail. A change of key must not turn it away in the moment before the domain's first check."""
        return self.takes(provider, domain) or isinstance(self.awaited(provider, domain), Throttled)

    def awaited(self, provider: Provider, domain: str) -> Throttled | Outage | None:
        """Why to wait, if the provider has yet to say whether the domain is verified."""
        registration = self.registrations.get((provider.id, domain))
        if registration is None or registration.remote_id:
            return None
        reason = f"{provider.get_type_display()} has yet to say whether {domain} is verified"
        if registration.checked_at is None:
            return Throttled(DOMAIN_UNCHECKED, reason)
        return Outage(DOMAIN_UNCHECKED, f"{reason}. {registration.problem}") if registration.problem else None


# An email's destination is the providers that it may use: all of the tenant's, or those it names, in order.

ALL_PROVIDERS = "providers"
PLATFORM_PROVIDERS = "platform"


def destination_of(pinned: Sequence[str]) -> str:
    return ",".join(pinned) or ALL_PROVIDERS


def destination_named(text: str) -> str | None:
    if text.strip().lower() in (ALL_PROVIDERS, PLATFORM_PROVIDERS):
        return text.strip().lower()
    pinned = [name.strip().upper() for name in text.split(",")]
    known = len(set(pinned) & set(Provider.Type.values)) == len(pinned) <= 2
    return destination_of(pinned) if known else None
