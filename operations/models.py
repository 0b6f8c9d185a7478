from django.db import models
from django.db.models import Q
from django.utils import timezone

from notifykit.core.ids import new_id
from tenants.models import Tenant

UNFINISHED = Q(finished_at__isnull=True)


class Operation(models.Model):
    """Long work that a request asked for and a worker does."""

    class Status(models.TextChoices):
        PENDING = "pending"
        PROCESSING = "processing"
        COMPLETED = "completed"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    test = models.BooleanField(default=False)
    kind = models.CharField(max_length=30)
    subject = models.CharField(max_length=100, default="", help_text="A campaign's name or an endpoint's id.")
    key = models.CharField(max_length=64, help_text="A keyed hash of its idempotency key, or a random value.")
    request_hash = models.CharField(max_length=64)
    size = models.IntegerField(help_text="In bytes: of its input, and then of its result.")

    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    stage = models.CharField(max_length=20, default="")
    done = models.IntegerField(default=0)
    total = models.IntegerField(null=True)
    lease = models.UUIDField(null=True)
    lease_until = models.DateTimeField(null=True)
    lost_leases = models.SmallIntegerField(default=0, help_text="In a row, with no progress between them.")

    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True, db_index=True)
    sealed = models.BinaryField(help_text="Encrypted JSON: its checkpoint, and then its result or error.")

    class Meta:
        constraints = (models.UniqueConstraint(name="operation_key", fields=("tenant", "test", "key")),)

    def __str__(self) -> str:
        return f"{self.kind} {self.id}"

    @property
    def shown_total(self) -> int | None:
        """Return the total, but never less than `done`: more items may have appeared since they were counted."""
        return self.total and max(self.total, self.done)

    @property
    def owner(self) -> str:
        return f"{self.tenant_id}/operation/{self.id}"


class Input(models.Model):
    """An unfinished operation's input. It has its own table because SQLite rewrites a whole row to update it."""

    operation = models.OneToOneField(Operation, models.CASCADE, primary_key=True)
    sealed = models.BinaryField(help_text="Encrypted: a line of JSON, and then the file, if there is one.")

    def __str__(self) -> str:
        return f"Input of {self.pk}"

    @property
    def owner(self) -> str:
        return f"{self.operation.owner}/input"
