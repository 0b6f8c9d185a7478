"""Which providers a message may go through. Those are also its destination: all of the tenant's, or those it names."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from uuid import UUID

from jobs.channels import Caller, Message
from jobs.models import PROVIDER_NAME_LENGTH, Job
from jobs.options import Options
from jobs.outcomes import Failure
from notifykit.core.api.fields import Fields, SingleLineField
from notifykit.core.db.sql import load
from notifykit.core.errors import Forbidden, Invalid
from providers.base import OutgoingMessage, adapters_for
from providers.models import Provider
from tenants.models import Tenant

ALL_PROVIDERS = "providers"
PLATFORM_PROVIDERS = "platform"
PINNING_FIELDS = ("provider", "fallback")


class ProviderNameField(SingleLineField):
    def __init__(self, help_text: str = "") -> None:
        super().__init__(max_length=PROVIDER_NAME_LENGTH, required=False, help_text=help_text)


class ProviderOptions(Options):
    provider = ProviderNameField("The name of the only provider to try.")
    fallback = ProviderNameField("The name of one more, to try after `provider`.")


class Routes:
    """One tenant's providers for one channel, read at most once."""

    def __init__(self, tenant_id: UUID, channel: str) -> None:
        self.tenant_id, self.channel = tenant_id, channel

    @cached_property
    def providers(self) -> list[Provider]:
        sql = "SELECT * FROM providers_provider WHERE tenant_id = %s AND channel = %s ORDER BY position, id"
        return load(Provider, sql, self.tenant_id, self.channel)

    def named(self, pinned: Sequence[str]) -> list[Provider]:
        """Return the providers with these names, in that order, or all of them if there are no names."""
        if not pinned:
            return self.providers
        return [provider for name in pinned for provider in self.providers if provider.is_called(name)]

    def allowed(self, pinned: Sequence[str], *, marketing: bool) -> list[Provider]:
        """Return the providers that a message may use. A campaign outlasts the ones that it names."""
        named = self.named(pinned)
        if marketing and not (pinned and named):
            return [provider for provider in self.providers if provider.marketing]
        return named

    def obstacle(self, provider: Provider, origin: str) -> Failure | None:
        """Return what is known to keep this sender from this provider: a `SenderFault`, or a reason to wait."""
        return None

    def choose(self, caller: Caller, fields: Fields, *, shared: bool = False) -> tuple[str, ...]:
        """Return the names of the providers that a sending request pins. Raise if its message has nowhere to go."""
        tenant = caller.tenant
        pinned = {field: self.known_name(fields[field], field) for field in PINNING_FIELDS if field in fields}
        if pinned and not tenant.limits.own_providers:
            raise Forbidden(f"cannot be chosen on the {tenant.plan} plan", field=next(iter(pinned)), code="not_in_plan")
        if pinned and "provider" not in pinned:
            raise Invalid("needs provider too", field="fallback")
        if len(set(pinned.values())) < len(pinned):
            raise Invalid("must differ from provider", field="fallback")
        if not (caller.test or shared):
            check_plan(tenant)
            if not self.only_captures(tenant):
                self.require(pinned)
        return tuple(pinned.values())

    def only_captures(self, tenant: Tenant) -> bool:
        """Return whether the tenant has `onlyDeliverTo` and no provider, and so can send only to its test inbox."""
        return tenant.allowlist is not None and not self.providers

    @cached_property
    def known_names(self) -> dict[str, str]:
        """Each name as its provider spells it, by its upper case. Types count too: a test key needs no provider."""
        names = [provider.name for provider in self.providers] + [each.type for each in adapters_for(self.channel)]
        return {name.upper(): name for name in names}

    def known_name(self, text: str, field: str) -> str:
        if text.isascii() and text.upper() in self.known_names:
            return self.known_names[text.upper()]
        raise Invalid(f"must be one of {', '.join(self.known_names.values())}", field=field)

    def require(self, pinned: Mapping[str, str]) -> None:
        if not self.providers:
            advice = "Add one with POST /api/v1/providers, or use a test key to send to the inbox."
            raise Invalid(f"No {self.channel} provider is set up. {advice}", code="no_provider")
        for field, name in pinned.items():
            if not self.named([name]):
                message = f"{name} is not set up. Add it with POST /api/v1/providers"
                raise Invalid(message, field=field, code="no_provider")

    def destination_named(self, text: str) -> str | None:
        if text.strip().lower() in (ALL_PROVIDERS, PLATFORM_PROVIDERS):
            return text.strip().lower()
        pinned = [name.strip().upper() for name in text.split(",")]
        destination = ",".join(pinned)
        if len(set(pinned)) == len(pinned) <= len(PINNING_FIELDS) and set(pinned) <= self.known_names.keys():
            return destination
        # A job keeps its destination after a provider in it is removed.
        waiting = Job.objects.filter(tenant=self.tenant_id, channel=self.channel, finished_at=None)
        return destination if text.isascii() and waiting.filter(destination=destination).exists() else None


def for_engine(message: OutgoingMessage) -> Message:
    # In upper case, so that a pause still holds if a name comes back in another spelling.
    destination = PLATFORM_PROVIDERS if message.shared else ",".join(message.pinned).upper() or ALL_PROVIDERS
    return message.for_destination(destination)


def is_in_destination(provider: Provider, destination: str) -> bool:
    """Return whether a destination of the provider's tenant, or the platform's, includes it."""
    return destination in (ALL_PROVIDERS, PLATFORM_PROVIDERS) or provider.name.upper() in destination.split(",")


def check_plan(tenant: Tenant, wanted: str = "providers") -> None:
    if not tenant.limits.own_providers:
        raise Forbidden(f"The {tenant.plan} plan cannot have {wanted} of its own", code="not_in_plan")
