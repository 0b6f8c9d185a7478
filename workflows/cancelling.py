"""Cancels runs: those that wait, those that are still to be made, and those whose messages have not left."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from operator import attrgetter
from uuid import UUID

from django.db.models import QuerySet

from jobs.actions import withdraw
from jobs.channels import Caller
from jobs.models import PENDING, Job
from notifykit.core.db.batches import BATCH_SIZE, batches_of_ids
from notifykit.core.errors import Conflict, Invalid, Problem
from tenants.models import Tenant
from workflows import digests
from workflows.addressees import Addressees, people_called
from workflows.changes import Changes, change_in_batches, changing_runs
from workflows.library import known_name
from workflows.models import Result, Run, StepStatus, Trigger, carriers_of
from workflows.triggers import cancellation_key

CANCELLED = "The run was cancelled"
SUBSCRIBER_ERASED = "The subscriber has been erased"


def cancel_runs(
    changes: Changes, runs: Collection[Run], reason: str = CANCELLED, *, other_jobs: Collection[UUID] = ()
) -> None:
    """Cancel runs, and their messages that have not left. A digest's are cancelled with its last item.

    `other_jobs` are withdrawn with those. Locking jobs in two calls could deadlock with a worker that records them.
    """
    job_ids = set(other_jobs)
    # The newest first, so that none takes a digest over from another that is cancelled with it.
    for run in sorted(runs, key=attrgetter("trigger_id"), reverse=True):
        members = changes.digest_of(run)
        is_last = all(each is run or each.cancel_was_late for each in members)
        job_ids.update(run.own_job_ids, *(each.digest_job_ids for each in members if is_last))
        if run.finished_at is None:
            digests.leave(changes, run)
            run.set_result(Result(StepStatus.CANCELLED, reason))
            run.error_code = run.error_message = ""
            changes.finish(run, Run.Status.CANCELLED)
        elif is_last:
            for each in members:
                each.status = Run.Status.CANCELLED.value
        else:  # It is in a message that the other items still want, so it keeps its status.
            run.cancel_was_late = True
    if job_ids:
        withdraw(job_ids)


def cancel_by_key(caller: Caller, name: str, key: str, external_ids: Sequence[str] | None = None) -> int:
    """Cancel the runs of a workflow's triggers with this key, for everyone or for some people, and return how many."""
    triggers = Trigger.objects.filter(cancellation_key=cancellation_key(caller, known_name(caller.tenant, name), key))
    people = None if external_ids is None else known_people(caller, external_ids)
    return cancel_triggers(caller.tenant, triggers, Run.objects.filter(trigger__in=triggers), people)


def known_people(caller: Caller, external_ids: Sequence[str]) -> dict[UUID, str]:
    people = people_called(caller, external_ids)
    known = set(people.values())
    if unknown := [(index, name) for index, name in enumerate(external_ids) if name not in known]:
        problems = (Problem(f"subscribers.{index}", f"there is no subscriber {name}") for index, name in unknown)
        raise Invalid.of(problems, code="no_subscriber")
    return people


def cancel_workflow(tenant: Tenant, name: str) -> int:
    """Cancel all of a workflow's runs, live and test."""
    runs = Run.objects.filter(tenant=tenant, test__in=(False, True), name=name)
    return cancel_triggers(tenant, Trigger.objects.filter(tenant=tenant, name=name), runs)


def cancel_run(run: Run) -> None:
    if not cancel_made_runs(run.tenant_id, Run.objects.filter(id=run.id)):
        run.refresh_from_db()
        if run.cancel_was_late:
            message = "Its own unsent messages are cancelled. Its digest's has been made, and goes unless all items are"
            raise Conflict(message, code="not_waiting")
        raise Conflict(
            f"This run has ended, as {run.status}, and has no message of its own to stop", code="not_waiting"
        )


def cancel_triggers(
    tenant: Tenant, triggers: QuerySet[Trigger], runs: QuerySet[Run], people: dict[UUID, str] | None = None
) -> int:
    """Cancel the triggers' `runs`, also those that are still to be made, and return how many."""
    pending, count = triggers.filter(due_at__isnull=False, cancelled=False), 0
    for ids in batches_of_ids(pending):
        with changing_runs(tenant.id) as changes:
            if changes:
                count += sum(cancel_unmade_runs(changes, each, people) for each in pending.filter(id__in=ids))
    return count + cancel_made_runs(tenant.id, runs if people is None else runs.filter(subscriber_id__in=people))


def cancel_unmade_runs(changes: Changes, trigger: Trigger, people: dict[UUID, str] | None) -> int:
    addressees = Addressees.of(trigger)
    if people is None:
        Trigger.objects.filter(id=trigger.id).update(cancelled=True)
        return addressees.count_without_runs(trigger)
    started = trigger.runs.filter(subscriber_id__in=people).values_list("subscriber_id", flat=True)
    runs = [changes.start(trigger, person, people[person]) for person in addressees.among(people).difference(started)]
    cancel_runs(changes, runs)
    return len(runs)


def cancel_made_runs(tenant_id: UUID, runs: QuerySet[Run]) -> int:
    count = sum(change_in_batches(tenant_id, runs.filter(finished_at=None), cancel_runs))
    # Second, so that it also finds those that finished meanwhile.
    uncancelled = Run.objects.exclude(status=Run.Status.CANCELLED)
    for ids in list(with_unsent_messages(runs & uncancelled)):
        if changed := sum(change_in_batches(tenant_id, uncancelled.filter(id__in=ids), cancel_runs)):
            count += changed - uncancelled.filter(id__in=ids).count()
    return count


def with_unsent_messages(runs: QuerySet[Run]) -> Iterator[list[UUID]]:
    """Yield, in batches, the ids of the runs that have a pending job, of their own or of their digest."""
    remaining = iter(sorted(runs.values_list("id", flat=True)))
    while ids := list(islice(remaining, BATCH_SIZE)):
        batch = list(Run.objects.filter(id__in=ids))
        carriers = carriers_of({run.digest_id for run in batch if run.digest_id})
        by_digest = {carrier.digest_id: carrier.digest_job_ids for carrier in carriers}
        made = {run.id: {*run.own_job_ids, *by_digest.get(run.digest_id, ())} for run in batch}
        pending = pending_among(job_id for job_ids in made.values() for job_id in job_ids)
        if unsent := [run_id for run_id, job_ids in made.items() if job_ids & pending]:
            yield unsent


def pending_among(job_ids: Iterable[UUID]) -> set[UUID]:
    return set(Job.objects.filter(id__in=set(job_ids), state__in=PENDING).values_list("id", flat=True))
