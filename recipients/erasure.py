"""Forget one person. Every step commits as it goes and is safe to repeat."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime
from functools import cached_property
from typing import Any
from uuid import UUID

import email_validator
from django.db import transaction
from django.db.models import Q, QuerySet

from emails.message import Email, Mailbox
from emails.skipping import without_recipients
from jobs import content
from jobs.channels import Caller, Message
from jobs.engine import transitions
from jobs.models import (
    PENDING,
    Alert,
    CapturedMessage,
    Content,
    DeliveryLog,
    IdempotencyKey,
    Job,
    JobEvent,
    Recipient,
    Window,
)
from jobs.redaction import redact
from jobs.search import jobs_of
from notifykit.core.api.fields import Fields
from notifykit.core.db.batches import BATCH, batches_of_ids
from notifykit.core.errors import Conflict
from operations.kinds import Kind, Run, Steps
from operations.models import Operation
from operations.storing import fail, read_input, seal, unseal
from recipients.suppressions.lists import ensure_hash_key, hash_suppression
from tenants.lifecycle import PLATFORM_ID
from tenants.models import Member, Tenant

# Not the end of a longer name, though it may follow an escape such as \n or %20.
START = r"(?:(?<![\w.+-])|(?<=\\[nrt])|(?<=\\u00[0-9a-f]{2})|(?<=%[0-9a-f]{2}))"
END = r"(?![a-z0-9]|\.[a-z0-9])"


class Person:
    """Whom a tenant is erasing. `key` is the address as a `Mailbox.key`."""

    def __init__(self, tenant: Tenant, mailbox: Mailbox, asked_at: datetime) -> None:
        self.tenant, self.key = tenant, mailbox.key
        self.asked_at = asked_at
        self.local_part = self.key.rpartition("@")[0]

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        checked = email_validator.validate_email(self.key, check_deliverability=False)
        local = re.escape(self.local_part).replace(r"\+", r"(?:\+|%2b)")
        domains = "|".join(map(re.escape, {checked.domain, checked.ascii_domain}))
        return re.compile(rf"{START}{local}(?:@|%40|\\u0040)(?:{domains}){END}", re.IGNORECASE)

    def is_in(self, text: str | bytes) -> bool:
        text = text.decode(errors="replace") if isinstance(text, bytes) else text
        return self.local_part.partition("+")[0] in text.lower() and self.pattern.search(text) is not None

    def is_in_key(self, key: str) -> bool:
        """A key may put a label before the address, as in "welcome-ada@example.com"."""
        return any(self.pattern.match(key[label.end() :]) for label in re.finditer(r"^|[\W_]", key))

    def removed_from(self, text: str) -> str:
        return self.pattern.sub("[erased]", text)


# Erase a person from a tenant's jobs, live and test.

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
            rest = jobs_of(Caller(person.tenant, test)).filter(id__gt=run.checkpoint.get(cursor, UUID(int=0)))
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
    for model in Content, CapturedMessage:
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
    jobs = transitions.lock_and_reload(list(Job.objects.filter(id__in=job_ids)), Q())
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


# Erase a person from operations: their input, their checkpoints, and their results and errors.

KIND = "erasure"
STOPPED = "It was stopped, because it mentioned a person who has since been erased. Start it again without them"


def erase_from_operations(person: Person) -> Iterator[None]:
    """An erasure's own input is left: it is needed to finish that erasure, and is dropped then."""
    operations = Operation.objects.filter(tenant=person.tenant).exclude(kind=KIND)
    for operation_id in list(operations.values_list("id", flat=True)):
        # Searched before the lock is taken, because a file can be large.
        if operation := operations.filter(id=operation_id).first():
            fields, file = read_input(operation)
            in_input = mentions(fields, person) or person.is_in(file)
            if in_input or mentions(unseal(operation), person):
                erase_from_operation(operation, person, in_input=in_input)
        yield


@transaction.atomic
def erase_from_operation(found: Operation, person: Person, *, in_input: bool) -> None:
    operation = Operation.objects.select_for_update().filter(id=found.id).first()
    if operation is None:
        return
    if in_input and hasattr(operation, "input"):
        fail(operation, Conflict(STOPPED, code="erased"), unseal(operation))
    else:
        # Without its lease, a worker cannot write back the checkpoint that it has in memory.
        operation.sealed, operation.lease = seal(operation, without(unseal(operation), person)), None
        operation.save(update_fields=["sealed", "lease"])


def mentions(document: Any, person: Person) -> bool:
    return person.is_in(json.dumps(document, ensure_ascii=False))


def without(document: Any, person: Person) -> Any:
    """Return the document without the address. A preview that has it goes whole, as a message's content does."""
    match document:
        case str():
            return person.removed_from(document)
        case list():
            return [without(item, person) for item in document]
        case dict():
            return {
                name: None if name == "preview" and mentions(value, person) else without(value, person)
                for name, value in document.items()
            }
        case _:
            return document


# The places outside a job that can quote an address, mostly in a provider's words.


def erase_from_suppressions(person: Person) -> None:
    hash_suppression(person.tenant.id, person.key)


@transaction.atomic
def erase_from_windows(person: Person) -> None:
    windows = Window.objects.filter(tenant=person.tenant, last_error__icontains=person.local_part)
    for window in windows.order_by("id").select_for_update():
        window.last_error = person.removed_from(window.last_error)
        window.save(update_fields=["last_error"])


@transaction.atomic
def erase_from_providers(person: Person) -> None:
    for provider in person.tenant.providers.order_by("id").select_for_update(no_key=True):
        for problem in provider.problems.values():
            problem["message"] = person.removed_from(problem["message"])
        provider.save(update_fields=["problems"])


@transaction.atomic
def erase_from_alerts(person: Person) -> None:
    likely = Q(subject__icontains=person.local_part) | Q(detail__icontains=person.local_part)
    for pk, subject, detail in Alert.objects.filter(likely).values_list("pk", "subject", "detail"):
        Alert.objects.filter(pk=pk).update(subject=person.removed_from(subject), detail=person.removed_from(detail))


@transaction.atomic
def erase_from_notices(person: Person) -> None:
    """A provider's problem is mailed to the tenant's owners, and without a platform provider it lands in an inbox."""
    members = {
        email.lower() for email in Member.objects.filter(tenant=person.tenant).values_list("user__email", flat=True)
    }
    notices = CapturedMessage.objects.filter(tenant=PLATFORM_ID, job__recipients__key__in=members - {person.key})
    quoting = [pk for pk, body in notices.values_list("pk", "body") if person.is_in(bytes(body))]
    CapturedMessage.objects.filter(pk__in=quoting).delete()


def erase_from_idempotency_keys(person: Person) -> None:
    likely = IdempotencyKey.objects.filter(tenant=person.tenant, key__icontains=person.local_part)
    for ids in batches_of_ids(likely):
        theirs = [pk for pk, key in likely.filter(pk__in=ids).values_list("pk", "key") if person.is_in_key(key)]
        with transaction.atomic():
            likely.filter(pk__in=theirs).delete()


# An app that stores addresses adds its own. They run once the jobs are redacted, so no send can undo their work.
# A long step yields between its batches.
STEPS: list[Callable[[Person], Iterator[None] | None]] = [
    erase_from_operations,
    erase_from_suppressions,
    erase_from_windows,
    erase_from_providers,
    erase_from_alerts,
    erase_from_notices,
    erase_from_idempotency_keys,
]


def erasure_run(tenant: Tenant, mailbox: Mailbox) -> Run:
    return Run(tenant, {"email": mailbox.key})


def erase_person(run: Run) -> Steps[Fields]:
    person = Person(run.tenant, Mailbox("", run.fields["email"]), run.asked_at)
    with transaction.atomic():
        ensure_hash_key(run.tenant.id)
    if run.stage != "finishing":
        # First as well, so that a file that is being read does not go on to mail them during the search.
        yield from erase_from_operations(person)
        yield from erase_from_jobs(person, run)
    run.stage, run.done, run.total = "finishing", 0, len(STEPS)
    for step in STEPS:
        yield from step(person) or ()
        run.done += 1
        yield
    return {name: run.checkpoint.get(name, 0) for name in ("jobs", "cancelled", "keptForOthers")}


ERASURE = Kind(KIND, erase_person)
