"""Erases triggers' data and purges finished runs, on the same schedule as jobs."""

from collections.abc import Collection, Iterator
from datetime import timedelta

from django.db.models import Exists, OuterRef, Value
from django.utils import timezone

from content.library import MARGIN
from notifykit.core.db.batches import BATCH_SIZE, batches_of_ids, delete_in_batches
from notifykit.core.ids import first_id_at
from tenants.models import Tenant
from workflows.cancelling import cancel_runs
from workflows.changes import Changes, change_in_batches
from workflows.models import (
    MAY_RELEASE_DATA,
    Nudge,
    OpenDigest,
    Run,
    RunQueue,
    StepCount,
    ThrottlePass,
    Trigger,
    Workflow,
)

KEEP_TEST_RUNS_DAYS = 14


def tenants_with_workflows() -> list[Tenant]:
    return list(Tenant.objects.filter(id__in=RunQueue.objects.values("tenant"), deleted_at=None))


def release_data(changes: Changes, runs: Collection[Run]) -> None:
    for run in runs:
        run.holds_data = False


def erase_old_trigger_data() -> Iterator[None]:
    """Erase a trigger's data once all its runs have been finished for as long as its tenant keeps content."""
    holding = Run.objects.filter(MAY_RELEASE_DATA)
    for days in Tenant.objects.values_list("content_days", flat=True).distinct():
        old = holding.filter(finished_at__lt=timezone.now() - timedelta(days=days))
        tenants = Tenant.objects.filter(Exists(old.filter(tenant=OuterRef("id"))), content_days=days, deleted_at=None)
        for tenant in tenants:
            while ids := list(old.filter(tenant=tenant).values_list("id", flat=True)[:BATCH_SIZE]):
                if not sum(change_in_batches(tenant.id, holding.filter(id__in=ids), release_data)):
                    break  # Its tenant has just been deleted.
                yield


def purge_runs() -> Iterator[None]:
    """Delete the runs that finished before their tenant's history begins, and then the triggers that have none."""
    now = timezone.now()
    for tenant in tenants_with_workflows():
        too_old = first_id_at(now - timedelta(days=KEEP_TEST_RUNS_DAYS))
        abandoned = Run.objects.filter(tenant=tenant, test=Value(True), status=Run.Status.FAILED, id__lt=too_old)
        for _ in change_in_batches(tenant.id, abandoned, cancel_runs):
            yield
        if tenant.history_kept_until and tenant.history_kept_until > now:
            continue
        for test, days in (False, tenant.limits.history_days), (True, KEEP_TEST_RUNS_DAYS):
            if days is not None:
                cutoff = now - timedelta(days=days)
                old = {"tenant": tenant, "test": Value(test), "id__lt": first_id_at(cutoff)}
                # Each batch goes by its ids alone. With the range too, SQLite would read all of that each time.
                for ids in batches_of_ids(Run.objects.filter(**old, finished_at__lt=cutoff)):
                    for _ in change_in_batches(
                        tenant.id, Run.objects.filter(id__in=ids, holds_data=True), release_data
                    ):
                        yield
                    yield from delete_in_batches(Run.objects.filter(id__in=ids, holds_data=False))
                has_runs = Exists(Run.objects.filter(trigger=OuterRef("id")))
                for ids in batches_of_ids(Trigger.objects.filter(~has_runs, **old, due_at=None)):
                    yield from delete_in_batches(Trigger.objects.filter(id__in=ids))


def purge_workflow_versions() -> Iterator[None]:
    """Delete the retired versions that no trigger or run has, and the counts of workflows that have none left."""
    for version in list(Workflow.objects.filter(retired_at__lt=timezone.now() - MARGIN).defer("steps")):
        since = {
            "tenant": version.tenant_id,
            "test__in": (False, True),
            "id__gte": first_id_at(version.created_at - MARGIN),
        }
        users = (model.objects.filter(**since, name=version.name, workflow_id=version.id) for model in (Run, Trigger))
        if not any(rows.exists() for rows in users):
            yield from delete_in_batches(Workflow.objects.filter(id=version.id))
        yield
    has_version = Exists(Workflow.objects.filter(tenant=OuterRef("tenant"), name=OuterRef("name")))
    yield from delete_in_batches(StepCount.objects.filter(~has_version))


def purge_workflow_leftovers() -> Iterator[None]:
    long_ago = timezone.now() - timedelta(hours=1)
    yield from delete_in_batches(ThrottlePass.objects.filter(expires_at__lt=long_ago))
    yield from delete_in_batches(OpenDigest.objects.filter(closes_at__lt=long_ago))
    yield from delete_in_batches(Nudge.objects.exclude(tenant_id__in=RunQueue.objects.values("tenant")))
