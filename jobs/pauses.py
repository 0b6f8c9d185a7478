"""Pauses, which hold jobs. Making one rewrites no job, so pausing a million takes as long as pausing one."""

from collections.abc import Collection
from itertools import product
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet, Value

from jobs.channels import CHANNELS, event_channels
from jobs.engine import queries
from jobs.models import HAS_OWN_DESTINATION, Job, PastPause, Pause, destination_of
from jobs.options import Lane, Priority
from jobs.tickets import wake_workers
from notifykit.core.errors import Forbidden, Invalid, NotFound
from tenants.lifecycle import cached_tenant, lock_tenant_row
from tenants.models import Tenant

MAX_PAUSES = 1000
# The condition for a pause that is not narrow: it holds whole lanes.
OF_WHOLE_LANES = Q(campaign="", destination="", consumer="", event_type="")


class PauseScope(NamedTuple):
    """The parts of a job that a pause can name. In a pause, an empty part matches anything."""

    channel: str = ""
    campaign: str = ""
    destination: str = ""
    consumer: str = ""
    event_type: str = ""

    @property
    def is_narrow(self) -> bool:
        """Whether it holds only some of a lane's jobs. Only such a pause parks them."""
        return self != PauseScope(self.channel)

    @property
    def names_events(self) -> bool:
        """Whether it names a label of events, which a stream does not tell."""
        return bool(self.consumer or self.event_type)


Pauses = set[PauseScope]


def pauses_on(tenant_id: UUID) -> Pauses:
    """Return the pauses that apply to a tenant. A suspension counts as a pause of everything."""
    tenant = cached_tenant(tenant_id)
    if tenant is None or tenant.suspended:
        return {PauseScope()}
    return stored_pauses(tenant_id)


def stored_pauses(tenant_id: UUID, *, lock: bool = False) -> Pauses:
    return set(map(PauseScope._make, queries.pauses(tenant_id, PauseScope._fields, lock=lock)))


def is_paused(
    pauses: Pauses, channel: str, campaign: str = "", destination: str = "", consumer: str = "", event_type: str = ""
) -> bool:
    """Return whether the pauses hold every job that has these parts."""
    parts = channel, campaign, destination, consumer, event_type
    return bool(pauses) and not pauses.isdisjoint(product(*({"", part} for part in parts)))


def scope_of(row: Job | Pause | PastPause) -> PauseScope:
    return PauseScope(row.channel, row.campaign, row.destination, row.consumer, row.event_type)


def is_job_paused(pauses: Pauses, job: Job) -> bool:
    return is_paused(pauses, *scope_of(job))


def holds(pause: Pause | PastPause, job: Job) -> bool:
    return is_job_paused({scope_of(pause)}, job)


def any_names_events(pauses: Pauses) -> bool:
    return any(pause.names_events for pause in pauses)


def covering(scope: PauseScope) -> Q:
    """Return the condition of `is_paused`, for a query of pauses."""
    return Q(**{f"{name}__in": ("", part) for name, part in scope._asdict().items()})


def unpaused_lanes(kinds: Collection[tuple[str, int]]) -> list[Lane]:
    """Return the lanes of these channels and priorities that have ready jobs, less those that are paused as a whole."""
    if not (lanes := queries.ready_lanes_among(kinds)):
        return []
    paused = set(Pause.objects.filter(OF_WHOLE_LANES).values_list("tenant", "channel"))
    paused |= {(tenant_id, "") for tenant_id in Tenant.objects.filter(suspended=True).values_list("id", flat=True)}
    return [lane for lane in lanes if paused.isdisjoint(product((None, lane.tenant_id), ("", lane.channel)))]


def visible_pauses(tenant: Tenant) -> QuerySet[Pause]:
    return Pause.objects.filter(Q(tenant=None) | Q(tenant=tenant)).exclude(by=Pause.By.CANCELLING).order_by("-id")


def whole_pauses() -> QuerySet[Pause]:
    """Return the operator's pauses of a whole tenant, or of every tenant."""
    return Pause.objects.filter(OF_WHOLE_LANES, by=Pause.By.OPERATOR, channel="")


def find_pause(tenant: Tenant, pause_id: UUID) -> Pause:
    if found := visible_pauses(tenant).filter(id=pause_id).first():
        return found
    raise NotFound("There is no pause with this id")


@transaction.atomic
def pause(
    tenant: Tenant,
    *,
    channel: str = "",
    campaign: str = "",
    destination: str = "",
    endpoint_id: UUID | None = None,
    consumer: str = "",
    event_type: str = "",
    reason: str = "",
) -> Pause:
    """Pause some of a tenant's jobs. An identical pause is reused, with any new reason, so one resume is enough."""
    if endpoint_id or consumer or event_type:
        check_carries_events(channel)
    destination = destination_named(destination, channel, tenant)
    if endpoint_id:
        check_endpoint(tenant, endpoint_id, destination)
        destination = destination_of(endpoint_id)
    scope = PauseScope(channel, campaign, destination, consumer, event_type)._asdict()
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
    if tenant and not channel and (address := address_sent_to(text, tenant)):
        return address
    for name in [channel] if channel else CHANNELS:
        if destination := CHANNELS[name].destination_named(text, tenant.id if tenant else None):
            return destination
    raise Invalid("is not a destination; give a URL, or the `destination` that a job shows", field="destination")


def address_sent_to(text: str, tenant: Tenant) -> str | None:
    """Return the text as an address, if that is a destination of the tenant's jobs. A room's URL is also a host's."""
    jobs = Job.objects.filter(HAS_OWN_DESTINATION, tenant=tenant, test=Value(False))
    addresses = filter(None, (channel.address_in(text) for channel in CHANNELS.values()))
    return next((address for address in addresses if jobs.filter(destination=address).exists()), None)


def check_carries_events(channel: str) -> None:
    """Raise `Invalid` if a pause of events with this channel could never hold a job."""
    if channel and channel not in event_channels():
        raise Invalid(f"must be {' or '.join(event_channels())}, or left out, in a pause of events", field="channel")


def check_endpoint(tenant: Tenant, endpoint_id: UUID, destination: str) -> None:
    if not any(channel.has_endpoint(tenant.id, endpoint_id) for channel in CHANNELS.values()):
        raise Invalid("is not the id of one of your endpoints", field="endpointId")
    if destination not in ("", destination_of(endpoint_id)):
        raise Invalid("cannot be given beside another destination; use one or the other", field="endpointId")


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
        scope = scope_of(pause)
        first = UUID(int=0) if scope.is_narrow else None
        PastPause.objects.create(
            tenant_id=pause.tenant_id, created_at=pause.created_at, released_up_to=first, **scope._asdict()
        )
    kinds = [(channel, priority) for channel in CHANNELS for priority in Priority.values]
    if pause.tenant_id:
        wake_workers(Lane(pause.tenant_id, *kind) for kind in kinds)
    else:
        wake_workers(queries.ready_lanes_among(kinds))


def resume_whole(tenant: Tenant | None) -> None:
    for pause in whole_pauses().filter(tenant=tenant):
        resume(pause)
