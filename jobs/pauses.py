"""Pauses, which hold jobs. Making one rewrites no job, so pausing a million takes as long as pausing one."""

from collections.abc import Collection
from itertools import product
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from jobs.channels import CHANNELS
from jobs.engine import queries
from jobs.models import PastPause, Pause
from jobs.options import Lane, Priority
from jobs.tickets import wake_workers
from notifykit.core.errors import Forbidden, Invalid, NotFound
from tenants.lifecycle import cached_tenant, lock_tenant_row
from tenants.models import Tenant

MAX_PAUSES = 1000

# The channel, campaign and destination of each pause. An empty part matches anything.
Pauses = set[tuple[str, ...]]


def pauses_on(tenant_id: UUID) -> Pauses:
    """Return the pauses that apply to a tenant. A suspension counts as a pause of everything."""
    tenant = cached_tenant(tenant_id)
    if tenant is None or tenant.suspended:
        return {("", "", "")}
    return set(queries.pauses(tenant_id))


def is_paused(pauses: Pauses, channel: str, campaign: str = "", destination: str = "") -> bool:
    return not pauses.isdisjoint(product(("", channel), ("", campaign), ("", destination)))


def unpaused_lanes(kinds: Collection[tuple[str, int]]) -> list[Lane]:
    """Return the lanes of these channels and priorities that have ready jobs, less those that are paused as a whole."""
    if not (lanes := [lane for kind in kinds for lane in queries.ready_lanes(*kind)]):
        return []
    paused = set(Pause.objects.filter(campaign="", destination="").values_list("tenant", "channel"))
    paused |= {(tenant_id, "") for tenant_id in Tenant.objects.filter(suspended=True).values_list("id", flat=True)}
    return [lane for lane in lanes if paused.isdisjoint(product((None, lane.tenant_id), ("", lane.channel)))]


def visible_pauses(tenant: Tenant) -> QuerySet[Pause]:
    return Pause.objects.filter(Q(tenant=None) | Q(tenant=tenant)).exclude(by=Pause.By.CANCELLING).order_by("-id")


def whole_pauses() -> QuerySet[Pause]:
    """Return the operator's pauses of a whole tenant, or of every tenant."""
    return Pause.objects.filter(by=Pause.By.OPERATOR, channel="", campaign="", destination="")


def find_pause(tenant: Tenant, pause_id: UUID) -> Pause:
    if found := visible_pauses(tenant).filter(id=pause_id).first():
        return found
    raise NotFound("There is no pause with this id")


@transaction.atomic
def pause(tenant: Tenant, *, channel: str = "", campaign: str = "", destination: str = "", reason: str = "") -> Pause:
    """Pause some of a tenant's jobs. An identical pause is reused, with any new reason, so one resume is enough."""
    scope = {"channel": channel, "campaign": campaign, "destination": destination_named(destination, channel, tenant)}
    lock_tenant_row(tenant.id)
    own = Pause.objects.filter(tenant=tenant, by=Pause.By.TENANT)
    if existing := own.filter(**scope).first():
        if reason:
            existing.reason = reason
            own.filter(id=existing.id).update(reason=reason)
        return existing
    if own.count() >= MAX_PAUSES:
        raise Invalid(f"A tenant can have at most {MAX_PAUSES:,} pauses")
    return Pause.objects.create(tenant=tenant, by=Pause.By.TENANT, reason=reason, **scope)


def pause_whole(tenant: Tenant | None) -> None:
    if not whole_pauses().filter(tenant=tenant).exists():
        Pause.objects.create(tenant=tenant, by=Pause.By.OPERATOR)


def destination_named(text: str, channel: str, tenant: Tenant | None) -> str:
    if not text:
        return ""
    for name in [channel] if channel else CHANNELS:
        if destination := CHANNELS[name].destination_named(text, tenant.id if tenant else None):
            return destination
    raise Invalid("is not a destination; give a URL, or the `destination` that a job shows", field="destination")


def resume_own(pause: Pause) -> None:
    if pause.by != Pause.By.TENANT:
        raise Forbidden("The operator made this pause, and only the operator can lift it", code="operator_pause")
    resume(pause)


def record_suspension_lifted(tenant: Tenant) -> None:
    """Restart the time limit of a tenant's waiting jobs, because the start of its suspension is not recorded."""
    PastPause.objects.create(tenant=tenant, created_at=tenant.created_at)


@transaction.atomic
def resume(pause: Pause) -> None:
    if Pause.objects.filter(id=pause.id).delete()[0]:
        scope = {"channel": pause.channel, "campaign": pause.campaign, "destination": pause.destination}
        first = UUID(int=0) if pause.campaign or pause.destination else None  # Only those park jobs.
        PastPause.objects.create(tenant_id=pause.tenant_id, created_at=pause.created_at, released_up_to=first, **scope)
    kinds = [(channel, priority) for channel in CHANNELS for priority in Priority.values]
    if pause.tenant_id:
        wake_workers(Lane(pause.tenant_id, *kind) for kind in kinds)
    else:
        wake_workers(lane for kind in kinds for lane in queries.ready_lanes(*kind))


def resume_whole(tenant: Tenant | None) -> None:
    for pause in whole_pauses().filter(tenant=tenant):
        resume(pause)
