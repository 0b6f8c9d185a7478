"""Imports subscribers from a spreadsheet. The whole file is checked first, and then saved a batch at a time."""

import contextlib
from collections.abc import Sequence
from itertools import product
from typing import Any

from django.db import transaction
from django.db.models import Q
from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from notifykit.core.api.fields import Fields, TextField
from notifykit.core.errors import MAX_PROBLEMS, Conflict, Invalid, Problem, Refusal
from notifykit.core.spreadsheets.sheets import SheetFields
from operations.kinds import Kind, Run, Steps
from recipients.keys import KeyField
from recipients.lists import add_locked, list_called, lists_of, save_list
from recipients.models import DEFAULT_CHANNEL, PreferenceChange, Subscriber, SubscriberList
from recipients.preferences.choices import Source, choose, record_of, unsubscribe_switch
from recipients.subscribers.columns import HEADINGS, NO_COLUMN
from recipients.subscribers.rows import PeopleFile, PersonRow
from recipients.subscribers.saving import save_subscribers
from recipients.subscribers.search import subscribers_of
from recipients.suppressions.lists import Entry, Reason, suppress
from tenants.models import Tenant


class ImportSubscribersFields(SheetFields):
    list = KeyField(required=False, help_text="Adds everyone in the file to this list.")
    createList = serializers.BooleanField(default=False, help_text="Makes the list if it is missing.")
    skipInvalid = serializers.BooleanField(default=False, help_text="Imports the good rows even if some are bad.")
    dryRun = serializers.BooleanField(default=False, help_text="Only reports what would be imported.")

    def get_fields(self) -> dict[str, Any]:
        help_text = f"The heading of this field's column, or `{NO_COLUMN}` for none."
        columns = {f"{name}Column": TextField(required=False, max_length=200, help_text=help_text) for name in HEADINGS}
        return super().get_fields() | columns

    def validate(self, attrs: Fields) -> Fields:
        if attrs["createList"] and "list" not in attrs:
            raise ValidationError({"list": "is required with createList"})
        return attrs


def import_run(tenant: Tenant, content: bytes, fields: Fields) -> tuple[Kind, Run]:
    """Return the operation for a file and its validated `ImportSubscribersFields`. An unknown list raises at once."""
    if "list" in fields and not fields["createList"] and not lists_of(tenant).filter(key=fields["list"]).exists():
        message = f"there is no list called {fields['list']}. Check its spelling, or set createList to make it"
        raise Invalid(message, field="list", code="no_list")
    return IMPORT_DRY_RUN if fields["dryRun"] else IMPORT, Run(tenant, fields, content)


def import_subscribers(run: Run) -> Steps[Fields]:
    if "report" not in run.checkpoint:
        report = yield from check_file(run)
        if report["invalid"] and not run.fields["skipInvalid"]:
            raise bad_rows(report)
        if run.fields["createList"]:
            with contextlib.suppress(Conflict):
                save_list(run.tenant, run.fields["list"], only_new=True)
        # Counted again as they are saved, because the subscribers may have changed since the check.
        run.checkpoint = {"report": report | {"created": 0, "invalid": 0, "errors": []}, "row": 0}
        run.stage, run.done = "importing", 0
    report, rows = run.checkpoint["report"], run.total or 0
    group = list_called(run.tenant, run.fields["list"]) if "list" in run.fields else None
    for batch in PeopleFile(run.file, run.fields).batches(run.tenant, after=run.checkpoint["row"]):
        if batch:
            with transaction.atomic():
                report["created"] += save_rows(run.tenant, good_rows(batch, report), group)
                save_opt_outs(run.tenant, [row for row in batch if any(row.opt_outs)])
                run.checkpoint["row"] = batch[-1].number
                run.done += len(batch)
                run.save()
        yield
    updated = rows - report["invalid"] - report["repeated"] - report["created"]
    return {**report, "updated": max(updated, 0)}


def check_file(run: Run) -> Steps[Fields]:
    """Return what an import of the file would do."""
    run.stage, run.done, run.total = "checking", 0, None
    total = 0
    for size in PeopleFile(run.file, run.fields).count_rows():  # So that too long a file is refused quickly.
        total += size
        yield
    run.total = total
    file = PeopleFile(run.file, run.fields)
    headings = file.sheet.headings
    report: Fields = {
        **dict.fromkeys(("created", "updated", "repeated", "optedOut", "invalid"), 0),
        "errors": [],
        "list": run.fields.get("list"),
        "columns": [{"heading": headings[column], "field": name} for column, name in fields_by_column(file)],
    }
    opted_out: dict[int, bool] = {}  # By the hash of each id, which is far smaller than the id.
    for batch in file.batches(run.tenant):
        for row in good_rows(batch, report):
            key = hash(row.external_id)
            if key in opted_out:
                report["repeated"] += 1
            else:
                report["created" if row.is_new else "updated"] += 1
            opted_out[key] = opted_out.get(key, False) or any(row.opt_outs)
        run.done += len(batch)
        yield
    return report | {"optedOut": sum(opted_out.values())}


def fields_by_column(file: PeopleFile) -> list[tuple[str, str]]:
    fields = [(column, name) for name, column in file.columns.fields.items()]
    return fields + [(column, f"data.{name}") for column, name in file.columns.data.items()]


def good_rows(batch: Sequence[PersonRow], report: Fields) -> list[PersonRow]:
    """Return the good rows, and add the others to the report."""
    bad = [{"row": row.number, "message": row.problem} for row in batch if row.problem]
    report["invalid"] += len(bad)
    report["errors"] = (report["errors"] + bad)[:MAX_PROBLEMS]
    return [row for row in batch if not row.problem]


def bad_rows(report: Fields) -> Invalid:
    count = f"{report['invalid']:,} bad row{'s' * (report['invalid'] != 1)}"
    headline = Problem("file", f"has {count}, so nothing was imported. Correct the file, or skip them with skipInvalid")
    rows = (Problem(f"row {error['row']}", error["message"]) for error in report["errors"])
    return Invalid.of([headline, *rows], code="invalid_rows")


def save_rows(tenant: Tenant, rows: Sequence[PersonRow], group: SubscriberList | None) -> int:
    """Save a batch in the caller's transaction, and return how many subscribers it made."""
    saved = save_subscribers(tenant, [change for row in rows for change in row.changes])
    if group:
        add_locked(group, [each.subscriber.id for each in saved])
    return sum(each.created for each in saved)


def save_opt_outs(tenant: Tenant, rows: Sequence[PersonRow]) -> None:
    """Save each row's "no", for its address and its subscriber. A bad row's counts too, though it makes nobody."""
    wanted = Q(external_id__in=[row.external_id for row in rows if row.external_id])
    wanted |= Q(email_key__in=[row.email_key for row in rows if row.problem and row.email_key])
    subscribers = list(subscribers_of(tenant).filter(wanted).order_by("id").select_for_update(no_key=True))
    entries, records = [], []
    changed = set()
    for row in rows:
        theirs = [each for each in subscribers if each.external_id == row.external_id]
        theirs = theirs or [each for each in subscribers if row.email_key and each.email_key == row.email_key]
        address = row.email_key or (theirs[0].email_key if theirs else "")
        reasons = row.opt_outs.reasons if address else frozenset()
        entries += [Entry(address, reason) for reason in reasons]
        for subscriber, switch in product(theirs, sorted(row.opt_outs.switches)):
            if choose(subscriber, switch, False):
                changed.add(subscriber)
                # Suppressing their address records that change itself.
                is_listed = Reason.UNSUBSCRIBE in reasons and address == subscriber.email_key
                if not (is_listed and switch == unsubscribe_switch(DEFAULT_CHANNEL, "")):
                    records.append(record_of(tenant.id, switch, False, Source.IMPORT, subscriber=subscriber))
    Subscriber.objects.bulk_update(changed, ["choices"])
    PreferenceChange.objects.bulk_create(records)
    if entries:
        suppress(tenant.id, DEFAULT_CHANNEL, entries, Source.IMPORT)


def has_id(content: bytes, fields: Fields, external_ids: set[str]) -> Steps[bool]:
    """Return whether an import's file has a row with one of these ids, as far as it can be read."""
    with contextlib.suppress(Refusal):
        file = PeopleFile(content, fields)
        if column := file.columns.fields.get("id"):
            for row in file.sheet.rows:
                if row.cells[column].strip() in external_ids:
                    return True
                yield
    return False


IMPORT = Kind("subscriber_import", import_subscribers)
IMPORT_DRY_RUN = Kind("subscriber_import_dry_run", check_file)
