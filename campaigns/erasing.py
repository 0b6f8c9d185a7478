"""Erases people from the reports on lists, which name a member by their id as well as by their address."""

from collections.abc import Callable, Iterator
from functools import partial

from django.db import transaction

from campaigns.models import StagedRow, Upload, seal_report
from campaigns.queuing import close, discard
from notifykit.core.api.fields import Fields
from notifykit.core.db.batches import delete_in_batches
from notifykit.core.errors import Invalid, Problem
from operations.models import Operation
from operations.storing import seal, unseal
from recipients.erasure import Person, mentions
from recipients.subscribers.search import subscribers_of
from tenants.models import Tenant

NOTES = ("errors", "skipped")
REPORTING_KINDS = ("upload", "upload_dry_run")

IsTheirs = Callable[[Fields], bool]


def erase_from_lists(person: Person) -> Iterator[None]:
    """Erase an address from accepted lists' reports. A list that would name it in every email is stopped."""
    return erase_from_accepted(person.tenant, partial(mentions, person=person))


def erase_members_from_lists(tenant: Tenant, external_ids: set[str]) -> Iterator[None]:
    """Erase subscribers from accepted lists' reports, and discard the reviews that show them."""
    uploads = Upload.objects.filter(tenant=tenant).exclude(list_key="")
    for upload in list(uploads.filter(state=Upload.State.STAGED)):
        report = upload.report or {}
        if (members_in(report) | members_in(report.get("checked", {}))) & external_ids:
            discard(upload)
        yield
    yield from delete_in_batches(StagedRow.objects.filter(upload__in=uploads.filter(state=Upload.State.CLOSED)))
    yield from erase_from_accepted(tenant, naming(external_ids))


def erase_from_accepted(tenant: Tenant, is_theirs: IsTheirs) -> Iterator[None]:
    uploads = Upload.objects.filter(tenant=tenant, accepted_at__isnull=False).exclude(list_key="")
    for upload_id in list(uploads.values_list("id", flat=True)):
        with transaction.atomic():
            locked = uploads.filter(id=upload_id).select_for_update(no_key=True)
            if (upload := locked.first()) and (report := upload.report):
                summary = report.pop("summary")
                if (cleaned := report_without(summary, is_theirs)) != summary:
                    upload.sealed_report = seal_report(upload.id, report | {"summary": cleaned})
                    upload.save(update_fields=["sealed_report"])
                if is_theirs(report):
                    close(uploads.filter(id=upload_id))
        yield


def erase_members_from_operations(tenant: Tenant, external_ids: set[str]) -> Iterator[None]:
    """Erase subscribers from the checkpoints, results and errors of the operations on lists."""
    operations = Operation.objects.filter(tenant=tenant, kind__in=REPORTING_KINDS)
    for operation_id in list(operations.values_list("id", flat=True)):
        with transaction.atomic():
            if operation := operations.filter(id=operation_id).select_for_update().first():
                document = unseal(operation)
                if (cleaned := document_without(document, external_ids)) != document:
                    # Without its lease, a worker cannot write back the checkpoint that it has in memory.
                    operation.sealed, operation.lease = seal(operation, cleaned), None
                    operation.save(update_fields=["sealed", "lease"])
        yield


def document_without(document: Fields, external_ids: set[str]) -> Fields:
    if "reply" in document:
        return document | {"reply": report_without(document["reply"], naming(external_ids))}
    if document.get("code") == "invalid_rows":
        theirs = {Problem(f"subscriber {external_id}", "").truncated().field for external_id in external_ids}
        details = [detail for detail in document["details"] if detail["field"] not in theirs]
        if details != document["details"]:
            return document | {"details": details, "error": str(Invalid.of(Problem(**each) for each in details))}
    return report_without(document, naming(external_ids))


def forget_erased(tenant: Tenant, report: Fields) -> Fields:
    """Return a report without those whose erasure began while it was in memory, where no erasure could reach it."""
    named = members_in(report)
    present = subscribers_of(tenant).filter(external_id__in=named, erasing_since=None)
    return report_without(report, naming(named - set(present.values_list("external_id", flat=True))))


def report_without(report: Fields, is_theirs: IsTheirs) -> Fields:
    """Return a report without some of its notes, and perhaps its preview. Its counts stay."""
    cleaned = {name: [note for note in report[name] if not is_theirs(note)] for name in NOTES if name in report}
    if report.get("preview") and is_theirs(report["preview"]):
        return report | cleaned | {"preview": None}
    return report | cleaned


def members_in(report: Fields) -> set[str]:
    parts = [report.get("preview") or {}, *(note for name in NOTES for note in report.get(name, ()))]
    return {part["subscriber"] for part in parts if "subscriber" in part}


def naming(external_ids: set[str]) -> IsTheirs:
    return lambda part: part.get("subscriber") in external_ids
