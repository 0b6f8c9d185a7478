"""Erase a person from a tenant's jobs, live and test."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from jobs import content, transitions
from jobs.channels import Message, Sender
from jobs.models import PENDING, Content, DeliveryLog, InboxMessage, Job, JobEvent, Recipient
from jobs.redaction import redact
from jobs.search import jobs_of
from notifykit.core.batches import BATCH, batches_of_ids
from operations.kinds import Run
from providers.emails import Email
from providers.erasure.person import Person
from providers.suppressions.skipping import without_recipients

# How many jobs one query searches, so that none runs for long however many the tenant has.
SPAN = 2000
PART_BYTES = 10 * 2**20


def erase_from_jobs(person: Person, run: Run) -> Iterator[None]:
    """Erase them from every job, and add the counts to the run's checkpoint.

    Their own mail comes first, so that none of it goes out during the slower search for mentions.
    """
    jobs, resumed = Job.objects.filter(tenant=person.tenant), bool(run.checkpoint)
    seen: set[UUID] = set()

    def erase_new(job_ids: Collection[UUID]) -> None:
        if not (new := set(job_ids) - seen):
            return
        with transaction.atomic():
            # A job that is kept for others still mentions them, so a resumed run finds it again.
            counted = set(jobs.filter(id__in=new, redacted=True).values_list("id", flat=True)) if resumed else set()
            if counted:
                erase_from(counted, person)
            for name, count in erase_from(new - counted, person).items():
                run.checkpoint[name] = run.checkpoint.get(name, 0) + count
            run.save()
        seen.update(new)

    run.enter("searching", jobs.count)
    for ids in batches_of_ids(jobs.filter(recipients__key=person.key)):
        erase_new(ids)
        yield
    for test, cursor in (False, "live_after"), (True, "test_after"):
        while True:
            rest = jobs_of(Sender(person.tenant, test)).filter(id__gt=run.checkpoint.get(cursor, UUID(int=0)))
            if not (span := list(rest.order_by("id").values_list("id", flat=True)[:SPAN])):
                break
            for ids in mentions_of(person, rest.filter(id__lte=span[-1])):
                erase_new(ids)
                yield
            run.checkpoint[cursor] = str(span[-1])
            run.done += len(span)
            yield


def mentions_of(person: Person, jobs: QuerySet[Job]) -> Iterator[list[UUID]]:
    tenant_id = person.tenant.id
    for model in Content, InboxMessage:
        for ids in in_parts(model.objects.filter(job__in=jobs).values_list("pk", "job__size")):
            parts = model.objects.filter(pk__in=ids).values_list("pk", "body", "private").iterator(chunk_size=10)
            yield [
                job_id
                for job_id, body, private in parts
                if person.is_in(bytes(body)) or person.is_in(content.open_part(tenant_id, job_id, "private", private))
            ]
    for rows, job, columns in (
        (jobs, "id", ("error_message", "ordering_key")),
        (DeliveryLog.objects.filter(job__in=jobs), "job", ("error_message", "excerpt")),
        (Recipient.objects.filter(job__in=jobs), "job", ("detail",)),
        (JobEvent.objects.filter(job__in=jobs), "job", ("recipient", "detail")),
    ):
        for column in columns:
            likely = rows.filter(**{f"{column}__icontains": person.local_part})
            for ids in in_parts((pk, 0) for pk in likely.values_list("pk", flat=True)):
                texts = rows.model._default_manager.filter(pk__in=ids).values_list(job, column)
                yield [job_id for job_id, text in texts if text and person.is_in(text)]


def in_parts(sizes: Iterable[tuple[Any, int]]) -> Iterator[list[Any]]:
    """Group keys into batches that are quick to search: a few hundred rows, or a few megabytes."""
    part, part_bytes = [], 0
    for key, size in sizes:
        part.append(key)
        part_bytes += size
        if len(part) >= BATCH or part_bytes >= PART_BYTES:
            yield part
            part, part_bytes = [], 0
    if part:
        yield part


@transaction.atomic
def erase_from(job_ids: Collection[UUID], person: Person) -> Counter[str]:
    """What others still wait for is kept for them, until it ends. A job in flight is left to its worker to end."""
    jobs = transitions.hold(list(Job.objects.filter(id__in=job_ids)), Q())
    recipients = Recipient.objects.filter(job__in=job_ids)
    to_them = set(recipients.filter(key=person.key).values_list("job", flat=True))
    to_them_alone = to_them - set(recipients.exclude(key=person.key).values_list("job", flat=True))
    kept = {job.id for job in jobs if job.finished_at is None and job.id not in to_them_alone}
    cancelled = [job for job in jobs if job.state in PENDING and job.id in to_them_alone]

    transitions.end(cancelled=cancelled)
    for job in jobs:
        if job.id in kept and job.id in to_them and job.channel == "email":
            leave_out(person, job)
    content.erase([job.id for job in jobs if job.id not in kept])
    redact(job_ids, person.key)
    Job.objects.filter(id__in=job_ids, finished_at__isnull=False).update(ordering_key=None)
    return Counter(jobs=len(jobs), cancelled=len(cancelled), keptForOthers=len(kept))


def leave_out(person: Person, job: Job) -> None:
    email = Email.from_bytes(content.delivery_of(job, Content.objects.get(job=job)).body)
    content.seal(job, Message(job.destination, without_recipients(email, {person.key}).to_bytes())).save()
