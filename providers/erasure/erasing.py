"""Forget one person. Every step commits as it goes and is safe to repeat."""

from collections.abc import Callable, Iterator

from django.db import transaction

from notifykit.core.fields import Fields
from operations.kinds import Kind, Run, Steps
from providers.erasure import traces
from providers.erasure.history import erase_from_jobs
from providers.erasure.operations import KIND, erase_from_operations
from providers.erasure.person import Person
from providers.mailboxes import Mailbox
from providers.suppressions.hashes import ensure_hash_key
from tenants.models import Tenant

# An app that stores addresses adds its own. They run once the jobs are redacted, so no send can undo their work.
# A long step yields between its batches.
STEPS: list[Callable[[Person], Iterator[None] | None]] = [
    erase_from_operations,
    traces.erase_from_suppressions,
    traces.erase_from_windows,
    traces.erase_from_providers,
    traces.erase_from_alerts,
    traces.erase_from_notices,
    traces.erase_from_idempotency_keys,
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
