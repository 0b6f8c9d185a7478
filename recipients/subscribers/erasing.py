"""The parts of an erasure that concern subscribers' own rows and jobs. `recipients.erasure` puts them in order."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q, QuerySet

from jobs.actions import cancel
from jobs.channels import CHANNELS
from jobs.models import PENDING, Job, Recipient
from notifykit.core.db.batches import batches_of_ids
from notifykit.core.errors import Conflict
from operations.kinds import Run
from operations.storing import fail, read_input, unfinished, unseal
from recipients.lists import leave_all_lists
from recipients.models import HASHED, PreferenceChange, Subscriber
from recipients.subscribers.importing import IMPORT, IMPORT_DRY_RUN, has_id
from recipients.subscribers.search import all_addresses_of, owners_of, subscribers_of

STOPPED = "It was stopped, because it mentioned a person who has since been erased. Start it again without them"


class Address(NamedTuple):
    """An address to erase. If only their jobs show that it was theirs, `last_job` is one that is erased last.

    So a request that is cut short still finds the address when it is repeated.
    """

    channel: str
    address: str
    last_job: str = ""


def subscribers_in(run: Run) -> QuerySet[Subscriber]:
    """Return the subscribers whom a run erases: the one that it names, or all who have or had its address."""
    wanted = Q(id__in=run.checkpoint.get("subscribers", ()))
    if "subscriber" in run.fields:
        wanted |= Q(id=run.fields["subscriber"])
    else:
        holders = owners_of(run.tenant.id, run.fields["channel"], [run.fields["address"]])
        wanted |= Q(id__in=[holder.id for _, holder in holders])
    return subscribers_of(run.tenant).filter(wanted).order_by("id")


@transaction.atomic
def stop_sending(run: Run) -> None:
    """Mark the run's subscribers, take them out of their lists, and cancel the waiting jobs that are to them alone."""
    if not (subscribers := list(subscribers_in(run).select_for_update(no_key=True))):
        return
    for subscriber in subscribers:
        leave_all_lists(subscriber)
    ids = {str(subscriber.id) for subscriber in subscribers}
    Subscriber.objects.filter(id__in=ids, erasing_since=None).update(erasing_since=run.asked_at)
    run.checkpoint["subscribers"] = sorted(ids.union(run.checkpoint.get("subscribers", ())))
    waiting = Job.objects.filter(recipients__subscriber_id__in=ids, state__in=PENDING)
    for job_ids in batches_of_ids(waiting):
        others = Recipient.objects.filter(job__in=job_ids).exclude(subscriber_id__in=ids)
        alone = Job.objects.filter(id__in=job_ids).exclude(id__in=others.values("job"))
        cancelled = cancel(list(alone.values_list("id", flat=True)))
        run.checkpoint["cancelled"] = run.checkpoint.get("cancelled", 0) + cancelled
    run.save()


def addresses_ever_of(subscribers: Collection[Subscriber]) -> list[Address]:
    """Return the addresses that these subscribers have, and those that their jobs and changes show them to have had."""
    found: set[tuple[str, str]] = set()
    for subscriber in subscribers:
        for channel, theirs in all_addresses_of(subscriber).items():
            found.update((channel, address) for address in theirs)
    changes = PreferenceChange.objects.filter(subscriber__in=subscribers).exclude(address="")
    found.update(changes.exclude(address__startswith=HASHED).values_list("channel", "address"))
    addresses = [Address(*pair) for pair in sorted(found)]
    recipients = Recipient.objects.filter(subscriber_id__in=[subscriber.id for subscriber in subscribers])
    for channel, address in sorted(set(recipients.values_list("job__channel", "key").distinct()) - found):
        ended = recipients.filter(key=address, job__finished_at__isnull=False).values_list("job", flat=True).first()
        addresses.append(Address(channel, address, str(ended or "")))
    return addresses


def is_shared(run: Run, address: Address) -> bool:
    """Return whether the address stays: a subscriber who is not being erased has it, or it may be a whole team's."""
    if (address.channel, address.address) == (run.fields.get("channel"), run.fields.get("address")):
        return False
    if CHANNELS[address.channel].has_shared_addresses:
        return True
    holders = {holder.id for _, holder in owners_of(run.tenant.id, address.channel, [address.address])}
    return bool(holders - set(subscribers_in(run).values_list("id", flat=True)))


def stop_imports(run: Run) -> Iterator[None]:
    """Fail the unfinished imports that have a row with their id, which would make them again."""
    if not (external_ids := set(subscribers_in(run).values_list("external_id", flat=True))):
        return
    imports = unfinished().filter(tenant=run.tenant, kind__in=(IMPORT.name, IMPORT_DRY_RUN.name))
    for found in list(imports):
        fields, file = read_input(found)
        if (yield from has_id(file, fields, external_ids)):
            with transaction.atomic():
                if operation := imports.filter(id=found.id).select_for_update(of=["self"]).first():
                    fail(operation, Conflict(STOPPED, code="erased"), unseal(operation))
