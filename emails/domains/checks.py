"""Check domains at their providers, and keep a tenant's registrations in step with its domains and providers."""

import time
from collections.abc import Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import cast
from uuid import UUID

from django.db import transaction
from django.db.models import Case, Exists, OuterRef, QuerySet, Value, When
from django.utils import timezone

from emails.adapters.base import DomainAdapter, RemoteDomain
from emails.domains.records import describe_records
from emails.message import CHANNEL
from emails.models import Domain, Registration
from jobs.destinations import lift_holds
from notifykit.core.api.fields import Fields, storable
from notifykit.core.db.threads import run_once
from notifykit.core.errors import Refusal
from providers.base import adapters_for
from providers.models import Provider
from tenants.lifecycle import lock_tenant_row

# A check that has begun, or is about to, is not begun again for this long.
LEASE = timedelta(minutes=3)

FIRST_WAIT = timedelta(seconds=30)
LONGEST_WAIT = timedelta(hours=6)
VERIFIED_WAIT = timedelta(days=1)
REQUEST_SECONDS = 10

CHECKS_PER_TYPE = 4


@contextmanager
def changing_domains(tenant_id: UUID) -> Iterator[None]:
    """Open a transaction for any change to a tenant's domains or providers. One runs at a time."""
    with transaction.atomic():
        lock_tenant_row(tenant_id)
        yield
        match_registrations(tenant_id)
        set_statuses(tenant_id)


def match_registrations(tenant_id: UUID) -> None:
    Registration.objects.filter(provider__tenant=tenant_id, provider__manages_domains=False).delete()
    due_at = timezone.now() + LEASE  # Whoever made the change checks them next.
    for provider in Provider.objects.filter(tenant=tenant_id, manages_domains=True):
        missing = Domain.objects.filter(tenant=tenant_id).exclude(registrations__provider=provider)
        new = [Registration(domain=domain, provider=provider, due_at=due_at) for domain in missing]
        Registration.objects.bulk_create(new)


def set_statuses(tenant_id: UUID) -> None:
    """Set each domain's status. A provider that cannot be asked verifies nothing, but is still handed email."""
    providers = Provider.objects.filter(tenant=tenant_id, channel=CHANNEL)
    abilities = set(providers.values_list("manages_domains", flat=True))
    is_verified = Exists(Registration.objects.filter(domain=OuterRef("id"), verified=True))
    otherwise = Domain.Status.UNCHECKED if abilities == {False} else Domain.Status.PENDING
    Domain.objects.filter(tenant=tenant_id).update(
        status=Case(When(is_verified, then=Value(Domain.Status.VERIFIED)), default=Value(otherwise)),
        usable=True if False in abilities else is_verified,
    )


def drop_problem(name: str, **which: object) -> None:
    """Forget that sends from this domain were refused by these providers."""
    for provider in Provider.objects.select_for_update(no_key=True).filter(**which).order_by("id"):
        if provider.problems.pop(name, None):
            provider.save(update_fields=["problems"])


@dataclass
class CheckResult:
    """`remote` is None if the provider gave no word of the domain."""

    remote: RemoteDomain | None = None
    created: bool = False
    gone: bool = False
    problem: str = ""


def check_now(registrations: QuerySet[Registration]) -> None:
    """Check these for someone who is waiting. What there is no time for is left to the background."""
    deadline = time.monotonic() + REQUEST_SECONDS
    waiting = list(registrations.select_related("domain", "provider").order_by("provider__position", "id"))
    registrations.update(due_at=timezone.now() + LEASE)
    while waiting and time.monotonic() < deadline:
        check(waiting.pop(0), asked=True)
    Registration.objects.filter(id__in=[registration.id for registration in waiting]).update(due_at=timezone.now())


def check(registration: Registration, *, asked: bool = False) -> None:
    domain, provider = registration.domain, registration.provider
    result = find_or_create(provider, domain.name)
    # Nobody has published a new domain's records yet, and resolvers would remember that they were missing.
    records = describe_records(result.remote, look=not result.created) if result.remote else None
    with changing_domains(domain.tenant_id):
        # An answer to credentials that have since been replaced may be about another account.
        current = Registration.objects.filter(id=registration.id, provider__changed_at=provider.changed_at).first()
        if current:
            save_result(current, result, records, asked=asked)
    if result.created and result.remote and not Domain.objects.filter(id=domain.id).exists():
        remove_remote(provider, result.remote.id)


def find_or_create(provider: Provider, name: str) -> CheckResult:
    adapter, credentials, result = adapter_of(provider), provider.unseal(), CheckResult()
    try:
        result.remote = adapter.find_domain(credentials, name)
        if result.remote is None:
            result.gone = True
            result.remote, result.created = adapter.create_domain(credentials, name), True
        elif not result.remote.verified:  # Asking Resend to verify a verified domain makes it pending for a while.
            result.remote = adapter.verify_domain(credentials, name, result.remote.id)
            result.gone = result.remote is None
    except Refusal as refusal:
        result.problem = storable(str(refusal), 500)
    return result


def save_result(registration: Registration, result: CheckResult, records: list[Fields] | None, *, asked: bool) -> None:
    if remote := result.remote:
        if result.created or remote.id != registration.remote_id:
            registration.adopted = not result.created
        if remote.verified and not registration.verified:
            drop_problem(registration.domain.name, id=registration.provider_id)
            lift_holds(registration.domain.tenant_id, CHANNEL)
        registration.remote_id, registration.verified, registration.records = remote.id, remote.verified, records
    elif result.gone:
        registration.remote_id, registration.verified, registration.records = "", False, []
    registration.problem, registration.checked_at = result.problem, timezone.now()
    registration.due_at = registration.checked_at + next_wait(registration, asked=asked)
    registration.save()


def next_wait(registration: Registration, *, asked: bool) -> timedelta:
    """Return the time until the next check, which grows while a domain stays pending."""
    if registration.verified and not registration.problem:
        return VERIFIED_WAIT
    if asked:
        return FIRST_WAIT
    age = timezone.now() - max(registration.domain.created_at, registration.provider.changed_at)
    return min(max(age / 4, FIRST_WAIT), LONGEST_WAIT)


def remove_remote(provider: Provider, remote_id: str) -> str:
    """Delete a domain at a provider. Return the provider's reason if it is still there."""
    try:
        adapter_of(provider).delete_domain(provider.unseal(), remote_id)
    except Refusal as refusal:
        return storable(str(refusal), 500)
    return ""


def adapter_of(provider: Provider) -> DomainAdapter:
    return cast(DomainAdapter, provider.adapter)


def check_due_domains() -> Iterator[None]:
    """Run the checks that are due. An account gets one at a time and a type a few, so a slow one delays no other."""
    running: dict[Future[None], Provider] = {}
    with ThreadPoolExecutor(CHECKS_PER_TYPE * len(adapters_for(CHANNEL)), thread_name_prefix="domains") as pool:
        while True:
            while registration := take_next(running.values()):
                running[pool.submit(run_once, partial(check, registration))] = registration.provider
            if not running:
                return
            for ended in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                del running[ended]
            yield


def take_next(busy: Collection[Provider]) -> Registration | None:
    now, types = timezone.now(), [provider.type for provider in busy]
    due = Registration.objects.filter(due_at__lte=now)
    full = {name for name in types if types.count(name) >= CHECKS_PER_TYPE}
    free = due.exclude(provider__in=list(busy)).exclude(provider__type__in=full)
    registration = free.select_related("domain", "provider").order_by("due_at").first()
    if registration is None:
        return None
    is_claimed = due.filter(id=registration.id).update(due_at=now + LEASE)
    return registration if is_claimed else None
