"""Erase one address from all that a tenant has stored. Every step commits as it goes and is safe to repeat."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs import content, metadata
from jobs.channels import CHANNELS, Caller
from jobs.models import (
    Alert,
    CapturedMessage,
    Content,
    DeliveryLog,
    IdempotencyKey,
    Job,
    JobEvent,
    MetadataEntry,
    Recipient,
    Window,
)
from jobs.redaction import erase_recipient
from jobs.search import jobs_of
from notifykit.core.db.batches import BATCH_SIZE, batches_of_ids, batches_of_rows
from notifykit.core.errors import Conflict
from notifykit.core.spreadsheets.sheets import decoded_lines
from operations.kinds import Run
from operations.models import Operation
from operations.storing import fail, read_input, seal, unseal
from recipients.models import NAME_LENGTH, PreferenceChange, Subscriber
from recipients.subscribers.data import read_data, write_data
from recipients.subscribers.search import search_text_of, subscribers_of
from recipients.suppressions.lists import hash_suppression, hashes_of
from tenants.lifecycle import PLATFORM_ID
from tenants.models import Member, Tenant

# How many jobs one query searches, so that none runs for long however many the tenant has.
SPAN = 2000
PART_BYTES = 10 * 2**20

KIND, SUBSCRIBER_KIND = "erasure", "subscriber_erasure"
ERASED = "[erased]"
STOPPED = "It was stopped, because it mentioned a person who has since been erased. Start it again without them"


class Person:
    """Whom a tenant is erasing. `address` is normalized, and `fragment` is for a quick first search."""

    def __init__(self, tenant: Tenant, channel: str, address: str, asked_at: datetime) -> None:
        self.tenant, self.channel, self.address, self.asked_at = tenant, channel, address, asked_at
        self.spellings = CHANNELS[channel].spellings(address)
        self.pattern, self.fragment = re.compile(self.spellings.pattern, re.IGNORECASE), self.spellings.fragment
        self.recipients: dict[str, bool] = {}
        self.erased_last: set[UUID] = set()  # The ids of subscribers and jobs that the search leaves as they are.

    def is_in(self, text: str | bytes) -> bool:
        text = text.decode(errors="replace") if isinstance(text, bytes) else text
        return self.fragment in text.lower() and any(map(self.is_whole, self.pattern.finditer(text)))

    def is_in_key(self, key: str) -> bool:
        """Return whether a key names them. It may put a label first, as in "welcome-ada@example.com"."""
        starts = [label.end() for label in re.finditer(r"^|[^\w']|_|(?<!\w)'", key)]
        for start in starts:
            if (match := self.pattern.match(key[start:])) and self.is_whole(match):
                longer = (key[earlier:start].lower() + self.address for earlier in starts if earlier < start)
                return not any(map(self.is_recipient, longer))
        return False

    def removed_from(self, text: str) -> str:
        return self.pattern.sub(lambda match: ERASED if self.is_whole(match) else match[0], text)

    def removed_from_data(self, value: Any) -> Any:
        """Return parsed JSON without them. A member whose name mentions them goes whole."""
        if isinstance(value, dict):
            return {name: self.removed_from_data(item) for name, item in value.items() if not self.is_in(name)}
        if isinstance(value, list):
            return list(map(self.removed_from_data, value))
        return self.removed_from(value) if isinstance(value, str) else value

    def removed_from_label(self, text: str) -> str:
        """Return a label without them. One that runs into their address, as a key may, goes whole."""
        text = self.removed_from(text)
        return ERASED if self.is_in_key(text) else text

    def is_whole(self, match: re.Match[str]) -> bool:
        return self.spellings.is_whole(match, self.is_recipient)

    def is_recipient(self, address: str) -> bool:
        """Return whether the tenant has a job to an address."""
        if address not in self.recipients:
            self.recipients[address] = Recipient.objects.filter(key=address, job__tenant=self.tenant).exists()
        return self.recipients[address]


def erase_from_jobs(person: Person, run: Run) -> Iterator[None]:
    """Erase them from every job, and add the counts to the run's checkpoint.

    Their own mail comes first, so that none of it goes out during the slower search for mentions.
    """
    jobs, resumed = Job.objects.filter(tenant=person.tenant), bool(run.checkpoint)
    seen = set(person.erased_last)

    def erase_new(job_ids: Collection[UUID]) -> None:
        if not (new := set(job_ids) - seen):
            return
        with transaction.atomic():
            # A job that is kept for others still mentions them, so a resumed run finds it again.
            counted = set(jobs.filter(id__in=new, redacted=True).values_list("id", flat=True)) if resumed else set()
            if counted:
                erase_recipient(counted, person.address)
            add_counts(run, erase_recipient(new - counted, person.address))
            metadata.rewrite_values(new, person.removed_from_label)
            run.save()
        seen.update(new)

    run.enter("searching", jobs.count)
    for ids in batches_of_ids(jobs.filter(recipients__key=person.address)):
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


def add_counts(run: Run, counts: Mapping[str, int]) -> None:
    for name, count in counts.items():
        run.checkpoint[name] = run.checkpoint.get(name, 0) + count


def mentions_of(person: Person, jobs: QuerySet[Job]) -> Iterator[list[UUID]]:
    tenant_id = person.tenant.id
    for model in Content, CapturedMessage:
        for ids in in_parts(model.objects.filter(job__in=jobs).values_list("pk", "job__size")):
            stored = model.objects.filter(pk__in=ids).iterator(chunk_size=10)
            yield [row.job_id for row in stored if any(map(person.is_in, content.open_parts(tenant_id, row)))]
    replies = DeliveryLog.objects.filter(job__in=jobs).exclude(sealed_excerpt=b"")
    for ids in in_parts((pk, 0) for pk in replies.values_list("pk", flat=True)):
        logs = DeliveryLog.objects.filter(pk__in=ids).only("job", "sealed_excerpt")
        yield [log.job_id for log in logs if person.is_in(log.excerpt)]
    for rows, job, columns in (
        (jobs, "id", ("error_message", "ordering_key")),
        (DeliveryLog.objects.filter(job__in=jobs), "job", ("error_message",)),
        (Recipient.objects.filter(job__in=jobs), "job", ("detail",)),
        (JobEvent.objects.filter(job__in=jobs), "job", ("recipient", "detail")),
        (MetadataEntry.objects.filter(job__in=jobs), "job", ("value",)),
    ):
        for column in columns:
            likely = rows.filter(**{f"{column}__icontains": person.fragment})
            for ids in in_parts((pk, 0) for pk in likely.values_list("pk", flat=True)):
                texts = rows.model._default_manager.filter(pk__in=ids).values_list(job, column)
                yield [job_id for job_id, text in texts if text and person.is_in(text)]


def in_parts(sizes: Iterable[tuple[Any, int]]) -> Iterator[list[Any]]:
    """Group keys into batches that are quick to search: a few hundred rows, or a few megabytes."""
    part, part_bytes = [], 0
    for key, size in sizes:
        part.append(key)
        part_bytes += size
        if len(part) >= BATCH_SIZE or part_bytes >= PART_BYTES:
            yield part
            part, part_bytes = [], 0
    if part:
        yield part


def erase_from_operations(person: Person) -> Iterator[None]:
    """Erase them from operations. An erasure's own input is needed to finish it, and is dropped then."""
    operations = Operation.objects.filter(tenant=person.tenant).exclude(kind__in=(KIND, SUBSCRIBER_KIND))
    for operation_id in list(operations.values_list("id", flat=True)):
        # Searched before the lock is taken, because a file can be large.
        if operation := operations.filter(id=operation_id).first():
            fields, file = read_input(operation)
            in_input = mentions(fields, person) or person.is_in(file)
            for line in () if in_input else decoded_lines(file, fields.get("encoding", "")):
                if in_input := person.is_in(line):
                    break
                yield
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


def erase_from_suppressions(person: Person) -> None:
    hash_suppression(person.tenant.id, person.channel, person.address)


@transaction.atomic
def erase_from_preference_changes(person: Person) -> None:
    """Delete the address's changes. One that is also a subscriber's only loses the address."""
    listed_as = [person.address, *hashes_of(person.tenant.id, [person.address]).values()]
    changes = PreferenceChange.objects.filter(tenant=person.tenant, channel=person.channel, address__in=listed_as)
    changes.filter(subscriber=None).delete()
    changes.exclude(subscriber__in=person.erased_last).update(address="")


def erase_from_other_subscribers(person: Person) -> Iterator[None]:
    """Take the address out of other subscribers' data, names and ids."""
    others = subscribers_of(person.tenant).exclude(id__in=person.erased_last)
    likely = others.filter(~Q(sealed_data=b"") | Q(search_text__contains=person.fragment))
    for batch in batches_of_rows(likely, "sealed_data"):
        if ids := [each.id for each in batch if is_in_subscriber(person, each)]:
            with transaction.atomic():
                for subscriber in others.filter(id__in=ids).order_by("id").select_for_update():
                    remove_from_subscriber(person, subscriber)
        yield


def is_in_subscriber(person: Person, subscriber: Subscriber) -> bool:
    return person.is_in(subscriber.data) or person.is_in(subscriber.name) or person.is_in_key(subscriber.external_id)


def remove_from_subscriber(person: Person, subscriber: Subscriber) -> None:
    data = person.removed_from_data(read_data(subscriber.data))
    subscriber.data = write_data(data) if data else ""
    subscriber.cell_names = [name for name in subscriber.cell_names if name in data]
    subscriber.name = person.removed_from(subscriber.name)[:NAME_LENGTH]
    if person.is_in_key(subscriber.external_id):
        subscriber.external_id = f"erased-{subscriber.id}"
    subscriber.search_text, subscriber.updated_at = search_text_of(subscriber), timezone.now()
    subscriber.save()


@transaction.atomic
def erase_from_windows(person: Person) -> None:
    windows = Window.objects.filter(tenant=person.tenant, last_error__icontains=person.fragment)
    for window in windows.order_by("id").select_for_update():
        window.last_error = person.removed_from(window.last_error)
        window.save(update_fields=["last_error"])


@transaction.atomic
def erase_from_alerts(person: Person) -> None:
    likely = Q(subject__icontains=person.fragment) | Q(detail__icontains=person.fragment)
    for pk, subject, detail in Alert.objects.filter(likely).values_list("pk", "subject", "detail"):
        Alert.objects.filter(pk=pk).update(subject=person.removed_from(subject), detail=person.removed_from(detail))


@transaction.atomic
def erase_from_notices(person: Person) -> None:
    """Delete notices to owners that quote them, which land in an inbox while the platform has no provider."""
    members = Member.objects.filter(tenant=person.tenant).values_list("user__email", flat=True)
    others = {email.lower() for email in members} - {person.address}
    notices = CapturedMessage.objects.filter(tenant=PLATFORM_ID, job__recipients__key__in=others)
    quoting = [notice.pk for notice in notices if person.is_in(content.open_parts(PLATFORM_ID, notice).body)]
    CapturedMessage.objects.filter(pk__in=quoting).delete()


def erase_from_idempotency_keys(person: Person) -> None:
    likely = IdempotencyKey.objects.filter(tenant=person.tenant, key__icontains=person.fragment)
    for ids in batches_of_ids(likely):
        theirs = [pk for pk, key in likely.filter(pk__in=ids).values_list("pk", "key") if person.is_in_key(key)]
        with transaction.atomic():
            likely.filter(pk__in=theirs).delete()


# An app that stores addresses adds its own. They run once the jobs are redacted, so no send can undo their work.
# A long step yields between its batches.
STEPS: list[Callable[[Person], Iterator[None] | None]] = [
    erase_from_operations,
    erase_from_suppressions,
    erase_from_preference_changes,
    erase_from_other_subscribers,
    erase_from_windows,
    erase_from_alerts,
    erase_from_notices,
    erase_from_idempotency_keys,
]


def erase_unwritten_address(person: Person, run: Run) -> Iterator[None]:
    """Erase an address that no text mentions, such as a device's, from the jobs and the lists that have it."""
    to_it = Q(recipients__key=person.address)
    if (person.channel, person.address) != (run.fields.get("channel"), run.fields.get("address")):
        to_it &= Q(recipients__subscriber_id=None)  # People take turns at a device, and the others' messages stay.
    jobs = Job.objects.filter(to_it, tenant=person.tenant, channel=person.channel)
    for ids in batches_of_ids(jobs.exclude(id__in=person.erased_last)):
        with transaction.atomic():
            add_counts(run, erase_recipient(ids, person.address))
            run.save()
        yield
    erase_from_suppressions(person)
    erase_from_preference_changes(person)


def erase_address(person: Person, run: Run) -> Iterator[None]:
    if not CHANNELS[person.channel].has_written_addresses:
        yield from erase_unwritten_address(person, run)
        return
    if run.stage != "finishing":
        # First as well, so that a file that is being read does not go on to mail them during the search.
        yield from erase_from_operations(person)
        yield from erase_from_jobs(person, run)
    run.stage, run.done, run.total = "finishing", 0, len(STEPS)
    for step in STEPS:
        yield from step(person) or ()
        run.done += 1
        yield
    run.stage = ""  # The next address starts its own search.
    for cursor in "live_after", "test_after":
        run.checkpoint.pop(cursor, None)
