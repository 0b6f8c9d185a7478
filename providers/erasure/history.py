"""Erase a person from a tenant's jobs, live and test."""

from collections import Counter
from collections.abc import Collection, Iterator
from uuid import UUID

from django.db import transaction
from django.db.models import Q

from jobs import content, transitions
from jobs.channels import Message
from jobs.models import PENDING, Content, DeliveryLog, InboxMessage, Job, JobEvent, Recipient
from jobs.redaction import redact
from notifykit.core.batches import batches_of_ids
from providers.emails import Email
from providers.erasure.person import Person
from providers.suppressions.skipping import without_recipients


def erase_from_jobs(person: Person) -> Counter[str]:
    """Their own mail comes first, so that none of it goes out during the slower search for mentions."""
    counts: Counter[str] = Counter()
    seen: set[UUID] = set()
    own = Job.objects.filter(tenant=person.tenant, recipients__key=person.key)
    for batches in batches_of_ids(own), mentions_of(person):
        for ids in batches:
            if new := set(ids) - seen:
                counts += erase_from(new, person)
                seen |= new
    return counts


def mentions_of(person: Person) -> Iterator[list[UUID]]:
    tenant_id = person.tenant.id
    for model in Content, InboxMessage:
        for ids in batches_of_ids(model.objects.filter(job__tenant=tenant_id)):
            parts = model.objects.filter(pk__in=ids).values_list("pk", "body", "private").iterator(chunk_size=10)
            yield [
                job_id
                for job_id, body, private in parts
                if person.is_in(bytes(body)) or person.is_in(content.open_part(tenant_id, job_id, "private", private))
            ]
    for rows, job, columns in (
        (Job.objects.filter(tenant=tenant_id), "id", ("error_message", "ordering_key")),
        (DeliveryLog.objects.filter(job__tenant=tenant_id), "job", ("error_message", "excerpt")),
        (Recipient.objects.filter(job__tenant=tenant_id), "job", ("detail",)),
        (JobEvent.objects.filter(job__tenant=tenant_id), "job", ("recipient", "detail")),
    ):
        for column in columns:
            likely = rows.filter(**{f"{column}__icontains": person.local_part})
            for ids in batches_of_ids(likely):
                texts = likely.filter(pk__in=ids).values_list(job, column)
                yield [job_id for job_id, text in texts if person.is_in(text)]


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
    return Counter(jobs=len(jobs), cancelled=len(cancelled), kept_for_others=len(kept))


def leave_out(person: Person, job: Job) -> None:
    email = Email.from_bytes(content.delivery_of(job, Content.objects.get(job=job)).body)
    content.seal(job, Message(job.destination, without_recipients(email, {person.key}).to_bytes())).save()
