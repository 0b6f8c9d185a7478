"""Keep email from a provider at which its sender's domain is not verified."""

from functools import cached_property

from emails.models import Registration
from jobs.outcomes import Failure, Outage, SenderFault, Throttled
from providers.base import SENDER_REFUSED
from providers.models import Provider
from providers.routing import Routes

DOMAIN_UNCHECKED = "domain_unchecked"


class EmailRoutes(Routes):
    @cached_property
    def registrations(self) -> dict[tuple[int, str], Registration]:
        rows = Registration.objects.filter(provider__in=self.providers).select_related("domain").defer("records")
        return {(row.provider_id, row.domain.name): row for row in rows}

    def obstacle(self, provider: Provider, domain: str) -> Failure | None:
        registration = self.registrations.get((provider.id, domain)) if provider.manages_domains else None
        # The provider itself judges a domain that we did not register there: it may know the sender in another way.
        if registration is None or registration.verified:
            return None
        reason = f"{provider.label} has yet to say whether {domain} is verified"
        if not registration.remote_id and registration.checked_at is None:
            return Throttled(DOMAIN_UNCHECKED, reason)
        if not registration.remote_id and registration.problem:
            return Outage(DOMAIN_UNCHECKED, f"{reason}. {registration.problem}")
        return SenderFault(SENDER_REFUSED, f"{domain} is not verified there, so failover cannot use it")

    def admits(self, provider: Provider, domain: str) -> bool:
        """Return whether new email may count on a provider, as it may in the moment before a domain's first check."""
        return isinstance(self.obstacle(provider, domain), Throttled | None)
