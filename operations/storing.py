"""An operation's row, from the request that stores it to the chore that purges it."""

import hashlib
import json
from collections.abc import Iterator
from datetime import timedelta
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import QuerySet, Sum
from django.utils import timezone
from django.utils.crypto import salted_hmac

from jobs import chores
from notifykit.core.api.envelope import error_response, to_json
from notifykit.core.api.fields import Fields
from notifykit.core.db.batches import delete_in_batches
from notifykit.core.encryption import decrypt, encrypt
from notifykit.core.errors import Conflict, RateLimited, Refusal
from operations.kinds import KINDS, Kind, Run
from operations.models import UNFINISHED, Input, Operation
from tenants.lifecycle import lock_tenant_row

RUNNER = "operations"  # The name of the chore that runs them.
MAX_UNFINISHED = 10
MAX_BYTES = 100 * 2**20
KEPT_FOR = timedelta(hours=24)
PURGE_SECONDS = 3600


def submit(kind: Kind, run: Run, *, subject: str = "", key: str = "", form: str = "") -> tuple[Operation, bool]:
    """Store an operation for a worker. Returns it and whether it is new, as `get_or_create` does.

    `key` is an `Idempotency-Key`. `form` names what a page's form acts on, and may come again with other values.
    """
    plain = json.dumps(run.fields, ensure_ascii=False, sort_keys=True).encode() + b"\n" + run.file
    request_hash = hashed(f"{kind.name} {hashlib.sha256(plain).hexdigest()}", secret=key or None)
    if key:
        key = hashed("key", secret=key)
    elif form:
        key = hashed(f"form {form} {request_hash}")
    else:
        key = uuid4().hex
    operation = Operation(
        tenant=run.tenant,
        test=run.test,
        kind=kind.name,
        subject=subject,
        key=key,
        request_hash=request_hash,
        size=len(plain),
        created_at=run.asked_at,
    )
    stored_input = Input(operation=operation)
    stored_input.sealed = encrypt(plain, owner=stored_input.owner)
    with transaction.atomic():
        lock_tenant_row(run.tenant.id)  # So that two requests cannot both take the last room.
        if first := Operation.objects.filter(tenant=run.tenant, test=run.test, key=key).first():
            if first.request_hash != request_hash:
                message = "was already used for a different request"
                raise Conflict(message, field="Idempotency-Key", code="idempotency_conflict")
            return first, False
        check_room(operation, has_file=bool(run.file))
        if kind.begin:
            kind.begin(run)
        operation.sealed = seal(operation, run.checkpoint)
        operation.save(force_insert=True)
        stored_input.save(force_insert=True)
        chores.wake(RUNNER)
    return operation, True


def hashed(text: str, *, secret: str | None = None) -> str:
    """Return a keyed hash, because a plain one of an address could be guessed.

    The secret is `SECRET_KEY` by default. An idempotency key is never stored, so it is its own secret, and its hash
    survives a change of `SECRET_KEY`.
    """
    key = None if secret is None else secret.encode(errors="replace")
    return salted_hmac("operations", text.encode(errors="replace"), key, algorithm="sha256").hexdigest()


def check_room(new: Operation, *, has_file: bool) -> None:
    """Raise `RateLimited` if the tenant has too much waiting. Uploads cannot use up the room for cancelling."""
    operations = Operation.objects.filter(tenant=new.tenant_id, test=new.test)
    if operations.filter(UNFINISHED, kind=new.kind).count() >= MAX_UNFINISHED:
        message = f"{MAX_UNFINISHED} operations of this kind have yet to finish. Try again when one has"
        raise RateLimited(message, code="too_many_operations", retryAfter=10)
    if has_file:
        make_room(operations, new.size)


def make_room(operations: QuerySet[Operation], size: int) -> None:
    """Delete the oldest finished dry runs until a file fits. If that is not enough, delete none and raise."""
    excess = operations.aggregate(held=Sum("size", default=0))["held"] + size - MAX_BYTES
    dry_runs = operations.exclude(UNFINISHED).filter(kind__endswith="_dry_run")
    to_delete = []
    for operation_id, held in dry_runs.order_by("finished_at").values_list("id", "size"):
        if excess <= 0:
            break
        to_delete.append(operation_id)
        excess -= held
    if excess > 0:
        message = f"Waiting files and stored results would take more than {MAX_BYTES // 2**20} MB. Try again later"
        wait = seconds_until_freed(operations.exclude(id__in=to_delete), excess)
        raise RateLimited(message, code="too_many_operations", retryAfter=wait)
    operations.filter(id__in=to_delete).only("id").delete()


def seconds_until_freed(operations: QuerySet[Operation], size: int) -> int:
    """Return how long it takes for this many bytes to be freed. Files go soon, and results when they are purged."""
    size -= operations.filter(UNFINISHED).aggregate(held=Sum("size", default=0))["held"]
    wait = 30
    for finished_at, held in operations.exclude(UNFINISHED).order_by("finished_at").values_list("finished_at", "size"):
        if size > 0 and finished_at:
            wait = max(wait, int((finished_at + KEPT_FOR - timezone.now()).total_seconds()) + PURGE_SECONDS)
            size -= held
    return wait


def seal(operation: Operation, document: Fields) -> bytes:
    return encrypt(to_json(document).encode(), owner=operation.owner)


def unseal(operation: Operation) -> Fields:
    """Return an operation's checkpoint or, once it has finished, its result or error."""
    document: Fields = json.loads(decrypt(operation.sealed, owner=operation.owner))
    return document


def read_input(operation: Operation) -> tuple[Fields, bytes]:
    """Return an operation's fields and its file, which are empty once they have been dropped."""
    stored_input = Input.objects.filter(operation=operation).first()
    if stored_input is None:
        return {}, b""
    stored_input.operation = operation
    fields, _, file = decrypt(stored_input.sealed, owner=stored_input.owner).partition(b"\n")
    return json.loads(fields), file


def unfinished() -> QuerySet[Operation]:
    return Operation.objects.filter(UNFINISHED, kind__in=KINDS, tenant__deleted_at=None)


def still_held(operation_id: UUID, lease: UUID | None) -> QuerySet[Operation]:
    return Operation.objects.filter(UNFINISHED, id=operation_id, lease=lease)


@transaction.atomic
def finish(operation: Operation, status: str, outcome: Fields, **progress: object) -> bool:
    """Store the result or error and drop the input. Returns False if the lease has changed hands."""
    sealed = seal(operation, outcome)
    ended = still_held(operation.id, operation.lease).update(
        status=status, sealed=sealed, size=len(sealed), finished_at=timezone.now(), lease=None, **progress
    )
    if ended:
        Input.objects.filter(operation=operation).delete()
    return bool(ended)


def fail(operation: Operation, refusal: Refusal, checkpoint: Fields) -> None:
    """End an operation with the error that the request would have had."""
    body = json.loads(error_response(refusal).content)
    error = {name: value for name, value in body.items() if name not in ("success", "timestamp")}
    abandon = KINDS[operation.kind].abandon
    if finish(operation, Operation.Status.FAILED, {"status": refusal.status, **error}) and abandon:
        # After the commit: a batch locks its own rows before the operation's, and this would do the reverse.
        transaction.on_commit(lambda: abandon(checkpoint))


def purge_operations() -> Iterator[None]:
    return delete_in_batches(Operation.objects.filter(finished_at__lt=timezone.now() - KEPT_FOR))
