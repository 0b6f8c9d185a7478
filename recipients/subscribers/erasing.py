"""Erase a person: their subscribers, those subscribers' jobs, and each address that they have had."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from jobs import metadata
from jobs.actions import cancel
from jobs.channels import CHANNELS
from jobs.models import PENDING, Job, Recipient
from jobs.redaction import erase_recipient
from notifykit.core.api.fields import Fields
from notifykit.core.db.batches import batches_of_ids
from notifykit.core.errors import Conflict
from operations.kinds import Kind, Run, Steps
from operations.storing import fail, read_input, unfinished, unseal
from recipients.erasure import KIND, STOPPED, SUBSCRIBER_KIND, Person, add_counts, erase_address
from recipients.lists import leave_all_lists
from recipients.models import HASHED, PreferenceChange, Subscriber
from recipients.subscribers.importing import IMPORT, IMPORT_DRY_RUN, has_id
from recipients.subscribers.search import all_addresses_of, owners_of, subscribers_of
from recipients.suppressions.lists import ensure_hash_key
from tenants.models import Tenant

COUNTS = ("jobs", "cancelled", "keptForOthers")
# An app that stores subscribers' ids adds its own. They run even for one who has no address, or only a shared one.
SUBSCRIBER_STEPS: list[Callable[[Tenant, set[str]], Iterator[None]]] = []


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


def erase_subscribers_jobs(run: Run, *, but: Collection[str] = ()) -> Iterator[None]:
    """Erase the jobs that were sent to the run's subscribers by their ids, to whichever address."""
    theirs = Recipient.objects.filter(subscriber_id__in=run.checkpoint.get("subscribers", ())).exclude(job__in=but)
    for channel, address in list(theirs.values_list("job__channel", "key").distinct()):
        person = Person(run.tenant, channel, address, run.asked_at)
        for ids in batches_of_ids(theirs.filter(key=address)):
            with transaction.atomic():
                job_ids = list(theirs.filter(id__in=ids).values_list("job", flat=True))
                # A job to several of their addresses, such as a push, is counted with the last of them.
                if not_last := set(theirs.filter(job__in=job_ids).exclude(key=address).values_list("job", flat=True)):
                    erase_recipient(not_last, address)
                add_counts(run, erase_recipient(set(job_ids) - not_last, address))
                metadata.rewrite_values(job_ids, person.removed_from_label)
                run.save()
            yield


def erasure_run(tenant: Tenant, channel: str, address: str) -> Run:
    return Run(tenant, {"channel": channel, "address": address})


def subscriber_erasure_run(subscriber: Subscriber) -> Run:
    return Run(subscriber.tenant, {"subscriber": str(subscriber.id)})


def erase_person(run: Run) -> Steps[Fields]:
    """Erase an address or a subscriber. Subscribers' rows go last, so that a run that is cut short can be repeated."""
    ensure_hash_key(run.tenant.id)
    while True:
        stop_sending(run)  # Again, for what was added since the request.
        addresses = note_addresses(run, list(subscribers_in(run)))
        last_jobs = [address.last_job for address in addresses if address.last_job]
        yield from stop_imports(run)
        if external_ids := set(subscribers_in(run).values_list("external_id", flat=True)):
            for step in SUBSCRIBER_STEPS:
                yield from step(run.tenant, external_ids)
        yield from erase_subscribers_jobs(run, but=last_jobs)
        for address in addresses[run.checkpoint.get("addresses_done", 0) :]:
            if is_shared(run, address):
                run.checkpoint.setdefault("shared", []).append(address)
            else:
                person = Person(run.tenant, address.channel, address.address, run.asked_at)
                person.erased_last = set(map(UUID, [*run.checkpoint.get("subscribers", ()), *last_jobs]))
                yield from erase_address(person, run)
            run.checkpoint["addresses_done"] = run.checkpoint.get("addresses_done", 0) + 1
        if delete_subscribers(run, addresses):
            break
    yield from erase_subscribers_jobs(run)  # For any that was accepted just before their rows went.
    run.stage = "finishing"
    return {name: run.checkpoint.get(name, 0) for name in COUNTS}


def note_addresses(run: Run, subscribers: Collection[Subscriber]) -> list[Address]:
    """Return every address that the run erases, in a fixed order. Its checkpoint keeps those of subscribers."""
    asked = [Address(run.fields["channel"], run.fields["address"])] if "address" in run.fields else []
    addresses = [Address(*each) for each in run.checkpoint.get("addresses", asked)]
    if subscribers:
        known = {address[:2] for address in addresses}
        addresses += [address for address in addresses_ever_of(subscribers) if address[:2] not in known]
        run.checkpoint["addresses"] = addresses
    return addresses


@transaction.atomic
def delete_subscribers(run: Run, erased: Collection[Address]) -> bool:
    """Delete the run's subscribers, unless there is a subscriber or an address that is still to be erased."""
    subscribers = list(subscribers_in(run).select_for_update())
    noted = run.checkpoint.get("subscribers", ())
    # Whoever shared an address may have been erased meanwhile, and have left it for this run as it did for them.
    for address in [Address(*each) for each in run.checkpoint.pop("shared", ())]:
        if is_shared(run, address):
            run.checkpoint.setdefault("shared", []).append(address)
        else:
            run.checkpoint["addresses"] = [*run.checkpoint["addresses"], address]
    if any(str(each.id) not in noted for each in subscribers) or len(note_addresses(run, subscribers)) > len(erased):
        return False
    for subscriber in subscribers:
        leave_all_lists(subscriber)
    for _ in erase_subscribers_jobs(run):  # The few that were left until now, or were made meanwhile.
        pass
    Subscriber.objects.filter(id__in=noted).delete()
    run.save()
    return True


def erase_subscriber(run: Run) -> Steps[Fields]:
    counts = yield from erase_person(run)
    return {"deleted": True, **counts}


ERASURE = Kind(KIND, erase_person, begin=stop_sending)
SUBSCRIBER_ERASURE = Kind(SUBSCRIBER_KIND, erase_subscriber, begin=stop_sending)
