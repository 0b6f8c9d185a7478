"""Run a worker's operations. They share one thread, so that however many there are, sending keeps its share.

Tenants take turns on that thread. Each operation is held under a lease, which every saved checkpoint checks.
"""

import logging
import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID, uuid4

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from notifykit.core.api.envelope import Unexpected
from notifykit.core.api.fields import Fields
from notifykit.core.db.outages import is_outage
from notifykit.core.db.threads import Loop
from notifykit.core.errors import Refusal
from operations.kinds import KINDS, Run, Steps
from operations.models import Input, Operation
from operations.storing import fail, finish, read_input, seal, still_held, unfinished, unseal

TURN_SECONDS = 0.1
CLAIM_SECONDS = 0.5
SAVE_SECONDS = 1
MAX_LOST_LEASES = 5
# A file stays in memory while it is read, so a worker takes only a few large ones, and one from each tenant.
LARGE_BYTES = 256 * 1024
MAX_LARGE = 3

logger = logging.getLogger(__name__)


class LeaseLost(Exception):
    """Another worker has taken the operation, or an erasure has changed it. Raising this rolls back the batch."""


def lease_seconds() -> float:
    """Return a shorter lease than a job's: losing one repeats nothing, and somebody may be watching its progress."""
    return float(settings.LEASE_SECONDS / 3)


def lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=lease_seconds())


@dataclass(kw_only=True)
class LeasedRun(Run):
    operation: Operation
    saved_at: float = field(default_factory=time.monotonic)

    @transaction.atomic(savepoint=False)
    def save(self) -> None:
        operation = self.operation
        progress = {"stage": self.stage, "done": self.done, "total": self.total}
        if (self.stage, self.done) != (operation.stage, operation.done):
            progress["lost_leases"] = 0
        held = still_held(operation.id, operation.lease).filter(tenant__deleted_at=None)
        # Locked first: for an UPDATE with a join, PostgreSQL would not check the lease again after waiting.
        if not held.select_for_update(of=["self"]).values_list("id"):
            raise LeaseLost
        Operation.objects.filter(id=operation.id).update(sealed=seal(operation, self.checkpoint), **progress)
        self.saved_at = time.monotonic()

    def drop_input(self) -> None:
        super().drop_input()
        self.save()
        Input.objects.filter(operation=self.operation).delete()
        Operation.objects.filter(id=self.operation.id).update(size=0)
        self.operation.size = 0


def perform(operation: Operation) -> Steps[None]:
    """Do a leased operation's work from its checkpoint, and store how it ended."""
    run = LeasedRun(
        operation.tenant,
        {},
        test=operation.test,
        asked_at=operation.created_at,
        stage=operation.stage,
        done=operation.done,
        total=operation.total,
        operation=operation,
    )
    try:
        run.checkpoint = unseal(operation)
        if operation.lost_leases >= MAX_LOST_LEASES:
            raise Unexpected(f"Its worker was lost {MAX_LOST_LEASES} times in a row. The server's log may say why.")
        run.fields, run.file = read_input(operation)
        run.save()  # If an erasure removed the input since the claim, this raises.
        result = yield from with_saves(run, KINDS[operation.kind].work(run))
    except LeaseLost:
        return
    except Refusal as refusal:
        fail(operation, refusal, run.checkpoint)
    except Exception as error:
        if is_outage(error):
            raise
        logger.exception("Unexpected error in the operation %s", operation)
        fail(operation, Unexpected("Something went wrong on our side. The server's log has the cause."), run.checkpoint)
    else:
        finish(operation, Operation.Status.COMPLETED, result, stage=run.stage, done=run.done, total=run.done)


def with_saves(run: LeasedRun, steps: Steps[Fields]) -> Steps[Fields]:
    """Run the steps, and save their progress whenever they have not done so for `SAVE_SECONDS`."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: Fields = end.value
            return result
        if time.monotonic() - run.saved_at >= SAVE_SECONDS:
            run.save()
        yield


class Runner:
    """The operations that this worker has leased, in the order of their turns."""

    def __init__(self) -> None:
        self.held: list[tuple[Operation, Steps[None]]] = []
        # When each tenant was last given room for a large operation.
        self.had_room_at: dict[UUID, float] = {}

    def claim(self) -> None:
        """Lease the operations that nobody holds, and put them at the front of the line."""
        free = unfinished().filter(Q(lease=None) | Q(lease_until__lt=timezone.now()))
        claimed = 0
        waiting = free.order_by("id").values_list("id", "tenant", "size")
        for operation_id, tenant_id, size in sorted(waiting, key=lambda row: self.had_room_at.get(row[1], 0)):
            if size >= LARGE_BYTES and not self.has_room_for_large(tenant_id):
                continue
            with transaction.atomic():
                locked = free.filter(id=operation_id).select_for_update(skip_locked=True, of=["self"])
                if (operation := locked.select_related("tenant").first()) is None:
                    continue
                operation.lost_leases += operation.lease is not None
                operation.status, operation.lease_until = Operation.Status.PROCESSING, lease_end()
                operation.lease = uuid4()
                operation.save(update_fields=["status", "lease", "lease_until", "lost_leases"])
            self.held.insert(claimed, (operation, perform(operation)))
            claimed += 1
            if size >= LARGE_BYTES:
                self.had_room_at[tenant_id] = time.monotonic()

    def has_room_for_large(self, tenant_id: UUID) -> bool:
        tenants = [operation.tenant_id for operation, _ in self.held if operation.size >= LARGE_BYTES]
        return len(tenants) < MAX_LARGE and tenant_id not in tenants

    def take_turn(self) -> None:
        """Work on the first operation for a moment. Then move all of its tenant's to the back of the line."""
        first = operation, steps = self.held[0]
        until, requeued = time.monotonic() + TURN_SECONDS, []
        for _ in steps:
            if time.monotonic() >= until:
                requeued = [first]
                break
        rest = sorted(self.held[1:], key=lambda held: held[0].tenant_id == operation.tenant_id)
        self.held = rest + requeued

    def change_leases(self, **change: object) -> None:
        leases = {operation.id: operation.lease for operation, _ in list(self.held)}
        if leases:
            with transaction.atomic():  # SQLite's writers queue only for transactions.
                Operation.objects.filter(id__in=leases, lease__in=leases.values()).update(**change)

    def renew(self) -> None:
        self.change_leases(lease_until=lease_end())


def run_operations() -> Steps[None]:
    """Run operations until this worker holds none and can claim none. Yields after each turn."""
    runner = Runner()
    # In a thread of its own, so that one slow query does not lose the leases.
    renewer = Loop("operation leases", runner.renew, pause=lease_seconds() / 4)
    renewer.start()
    try:
        claimed_at = 0.0
        while True:
            if not runner.held or time.monotonic() - claimed_at >= CLAIM_SECONDS:
                runner.claim()
                claimed_at = time.monotonic()
            if not runner.held:
                return
            runner.take_turn()
            yield
    finally:
        renewer.stopping.set()
        renewer.join()
        runner.change_leases(lease=None, lease_until=None)  # So that the next worker need not wait for them.
