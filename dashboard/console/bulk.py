"""The console's actions on a selection of failed jobs, which may be any tenant's. The platform owns the operation."""

from collections.abc import Collection
from uuid import UUID

from django.contrib.admin.models import LogEntry
from django.db import transaction
from django.db.models import QuerySet

from jobs import actions
from jobs.models import Job
from notifykit.core.batches import BATCH
from notifykit.core.errors import TooLarge
from notifykit.core.fields import Fields
from operations.kinds import Kind, Run, Steps
from tenants.tenants import platform

MAX_SELECTED = 500_000
ID_BYTES = 16


def selection_run(action: str, jobs: QuerySet[Job], selection: str) -> Run:
    """Return the input of `ACT`. Its file is the jobs' ids, because the list's filters exist only in a request."""
    selected = jobs.order_by().values_list("id", flat=True)[: MAX_SELECTED + 1]
    ids = b"".join(one.bytes for one in selected.iterator(chunk_size=10_000))
    if len(ids) > MAX_SELECTED * ID_BYTES:
        raise TooLarge(f"At most {MAX_SELECTED:,} jobs can be selected at once. Narrow the list with a filter.")
    return Run(platform(), {"action": action, "selection": selection}, ids, total=len(ids) // ID_BYTES)


def act_on_selection(run: Run) -> Steps[Fields]:
    """The request has put the id of its entry in the console's log in the checkpoint."""
    total, retrying = len(run.file) // ID_BYTES, run.fields["action"] == "retry"
    run.enter("retrying" if retrying else "dismissing", lambda: total)
    count = run.checkpoint.get("count", 0)
    while run.done < total:
        places = range(run.done, min(run.done + BATCH, total))
        ids = [UUID(bytes=run.file[place * ID_BYTES : (place + 1) * ID_BYTES]) for place in places]
        with transaction.atomic():
            count += retry_some(run, ids, alone=total == 1) if retrying else actions.dismiss(ids)
            run.done, run.checkpoint["count"] = places.stop, count
            run.save()
        yield
    done = "Retried" if retrying else "Dismissed"
    with transaction.atomic():
        entry = LogEntry.objects.filter(id=run.checkpoint["entry"])
        entry.update(change_message=f"{done} {count:,} of {run.fields['selection']}")
    return {"message": f"{done} {count:,}.", "left": total - count if retrying else 0}


def retry_some(run: Run, ids: Collection[UUID], *, alone: bool) -> int:
    jobs = Job.objects.filter(id__in=ids).exclude(finished_at__gt=run.asked_at)
    return actions.retry(list((jobs if alone else actions.safe_to_retry(jobs)).values_list("id", flat=True)))


ACT = Kind("console", act_on_selection)
