"""A tenant's daily cap, in segments.

A job reserves room on the day that it is due. If it is about to leave on another day, or again after it has ended, it
needs room on that day, and waits if there is none. So no schedule, pause or retry gets round the cap.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from jobs.channels import SettingsStatus
from jobs.models import DeliveryLog, Job, State
from jobs.outcomes import Call, Rescheduled
from notifykit.core.api.envelope import iso_time
from notifykit.core.db.batches import delete_in_batches
from notifykit.core.db.sql import insert, load, placeholders
from notifykit.core.errors import Forbidden
from sms.message import CHANNEL
from sms.models import DailyUse, Reservation
from sms.settings import CAP_REACHED, locked_settings, settings_of
from tenants.models import Tenant
from tenants.notices import notify_owners

# The tenants that have reached their cap in this process, with the day. A refusal rolls its transaction back, so the
# email to their owners is written afterwards.
to_notify: dict[UUID, date] = {}


class Use(NamedTuple):
    used: int
    cap: int
    resets_at: datetime

    @property
    def left(self) -> int:
        return max(0, self.cap - self.used)


def today() -> date:
    return timezone.now().astimezone(UTC).date()


def end_of(day: date) -> datetime:
    return datetime.combine(day + timedelta(days=1), time(), UTC)


def use_today(tenant_id: UUID) -> Use:
    return use_on(tenant_id, today())


def status_of(tenant: Tenant) -> SettingsStatus:
    use = use_today(tenant.id)
    text = f"Today (UTC), {use.used:,} of {use.cap:,} segments are used or reserved for waiting messages."
    return SettingsStatus(text, is_at_limit=use.used > 0 and not use.left)


def use_on(tenant_id: UUID, day: date) -> Use:
    used = DailyUse.objects.filter(tenant=tenant_id, day=day).values_list("segments", flat=True).first()
    return Use(used or 0, settings_of(tenant_id).daily_cap, end_of(day))


def reserve(tenant_id: UUID, segments: Mapping[Job, int]) -> None:
    """Reserve room for new jobs, in the transaction that stores them, or raise `Forbidden`."""
    rows = [Reservation(job.id, job.due_at.astimezone(UTC).date(), count) for job, count in segments.items()]
    insert(rows)
    cap, by_day = settings_of(tenant_id).daily_cap, Counter[date]()
    for row in rows:
        by_day[row.day] += row.segments
    for day, needed in sorted(by_day.items()):  # One order of locks, so no deadlock.
        had_room = take_room(tenant_id, day, needed, cap)
        if not had_room:
            to_notify[tenant_id], use = day, use_on(tenant_id, day)
            raise Forbidden(
                f"The daily cap of {cap:,} SMS segments has {use.left:,} left on {day}, and this needs {needed:,}. "
                f"It resets at {iso_time(use.resets_at)}. To send more, raise smsDailyCap in the settings.",
                code=CAP_REACHED,
            )


def take_room(tenant_id: UUID, day: date, segments: int, cap: int) -> bool:
    """Count these segments and return True, unless that would pass the cap."""
    use, more = DailyUse.objects.filter(tenant=tenant_id, day=day), F("segments") + segments
    if use.filter(segments__lt=cap - segments).update(segments=more):
        return True
    row = locked_use(tenant_id, day)
    if row.segments + segments > cap:
        return False
    use.update(segments=more)
    if row.segments + segments == cap:
        transaction.on_commit(partial(to_notify.update, {tenant_id: day}))
    return True


def locked_use(tenant_id: UUID, day: date) -> DailyUse:
    DailyUse.objects.bulk_create([DailyUse(tenant_id=tenant_id, day=day)], ignore_conflicts=True)
    return DailyUse.objects.select_for_update().get(tenant=tenant_id, day=day)


def admit(tenant_id: UUID, segments: Mapping[UUID, int]) -> dict[UUID, Rescheduled]:
    """Find room today for jobs that are about to leave, by their ids. Return a wait for each that has none."""
    if not segments:
        return {}
    day = today()
    sql = f"SELECT * FROM sms_reservation WHERE job_id IN {placeholders(segments)}"
    reserved = {row.job_id: row for row in load(Reservation, sql, *segments)}
    if not (lacking := [job_id for job_id in segments if job_id not in reserved or reserved[job_id].day != day]):
        return {}
    cap, admitted = settings_of(tenant_id).daily_cap, {}
    with transaction.atomic():
        use = locked_use(tenant_id, day)
        for job_id in lacking:
            if use.segments + segments[job_id] <= cap:
                use.segments += segments[job_id]
                admitted[job_id] = Reservation(job_id, day, segments[job_id])
        use.save(update_fields=["segments"])
        release([(tenant_id, reserved[job_id]) for job_id in admitted if job_id in reserved])
        insert(list(admitted.values()))
    if len(admitted) < len(lacking) or use.segments == cap:
        to_notify[tenant_id] = day
    wait = Rescheduled(CAP_REACHED, f"It is held until the daily cap of {cap:,} SMS segments has room", end_of(day))
    return {job_id: wait for job_id in lacking if job_id not in admitted}


def release(reservations: Sequence[tuple[UUID, Reservation]]) -> None:
    """Delete reservations, each given with its tenant's id, and return their room unless their day is over."""
    freed = Counter[tuple[UUID, date]]()
    for tenant_id, row in reservations:
        freed[tenant_id, row.day] += row.segments
    Reservation.objects.filter(job_id__in=[row.job_id for _, row in reservations]).delete()
    for (tenant_id, day), segments in sorted(freed.items()):
        if day >= today():
            DailyUse.objects.filter(tenant=tenant_id, day=day).update(segments=F("segments") - segments)


def release_unsent(ended: Sequence[Job], calls: Sequence[tuple[Job, Call]]) -> None:
    """Return the room of the jobs that have ended without any provider having taken them."""
    live = (job for job in ended if job.channel == CHANNEL and not job.test)
    if not (tenants := {job.id: job.tenant_id for job in live if job.state != State.COMPLETED or job.captured}):
        return
    may_have_left = DeliveryLog.objects.filter(Q(accepted=True) | Q(unknown=True), job__in=tenants, job__captured=False)
    rows = Reservation.objects.filter(job_id__in=tenants).exclude(job_id__in=may_have_left.values("job"))
    release([(tenants[row.job_id], row) for row in rows])


def forget_reservations(reopened: Sequence[Job]) -> None:
    """Make jobs that had ended need new room. What they used stays counted."""
    if ids := [job.id for job in reopened if job.channel == CHANNEL]:
        Reservation.objects.filter(job_id__in=ids).delete()


def notify_of_caps() -> None:
    """Tell the owners of each tenant that has reached its cap, at most once a day."""
    for tenant_id, day in list(to_notify.items()):
        to_notify.pop(tenant_id, None)
        if settings_of(tenant_id).notified_on != today() and (tenant := Tenant.objects.filter(id=tenant_id).first()):
            notify_once(tenant, day)


@transaction.atomic
def notify_once(tenant: Tenant, day: date) -> None:
    settings = locked_settings(tenant.id)
    if settings.notified_on != today():
        settings.notified_on = today()
        settings.save(update_fields=["notified_on"])
        notify_owners(tenant, "sms/cap_email.txt", {"day": day, "use": use_on(tenant.id, day)})


def purge_sms_use() -> Iterator[None]:
    yesterday = today() - timedelta(days=1)  # It is kept, in case this machine's clock is ahead.
    yield from delete_in_batches(Reservation.objects.filter(day__lt=yesterday))
    yield from delete_in_batches(DailyUse.objects.filter(day__lt=yesterday))
