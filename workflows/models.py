"""The tables of workflows. Once a trigger is stored, it and its runs change only under their tenant's `RunQueue`."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property, lru_cache
from typing import NamedTuple, Self
from uuid import UUID

from django.db import models
from django.db.models import Q
from django.utils import timezone

from notifykit.core.api.fields import Fields
from notifykit.core.encryption import encrypted_text
from notifykit.core.ids import new_id, time_of
from recipients.models import KEY_LENGTH, SUBSCRIBER_ID_LENGTH
from tenants.models import Tenant

STEP_ID_LENGTH = 40

IS_DUE_SOMETIME = Q(due_at__isnull=False)
HAS_ERROR = Q(error_code__gt="")
HAS_ACTOR = Q(actor_id__gt="")
MAY_RELEASE_DATA = Q(holds_data=True, finished_at__isnull=False)


class StepStatus(models.TextChoices):
    PENDING = "pending", "Not reached yet"
    WAITING = "waiting"
    QUEUED = "queued", "Made its job"  # The API shows what became of the job instead.
    COMPLETED = "completed"
    SKIPPED = "skipped"
    DIGESTED = "digested"
    THROTTLED = "throttled"
    CANCELLED = "cancelled"
    FAILED = "failed"


SHOWN_STEP_STATUSES = [status for status in StepStatus.values if status != StepStatus.QUEUED]


class Rank(models.IntegerChoices):
    """The order in which a worker takes a tenant's due runs."""

    LIVE = 0
    TEST = 1
    BULK = 2


class Result(NamedTuple):
    """What a step did in one run. A `shared` one is a copy from the run that carried this one's digest."""

    status: str
    reason: str = ""
    until: datetime | None = None
    job_ids: tuple[UUID, ...] = ()
    items: int = 1  # How many triggers its message speaks for.
    shared: bool = False

    def to_json(self) -> Fields:
        plain = self._asdict() | {"status": str(self.status), "until": self.until and self.until.isoformat()}
        given = {name: value for name, value in plain.items() if value != self._field_defaults.get(name)}
        return given | ({"job_ids": [job_id.hex for job_id in self.job_ids]} if self.job_ids else {})

    @classmethod
    def from_json(cls, stored: Fields) -> Self:
        until = datetime.fromisoformat(stored["until"]) if "until" in stored else None
        return cls(**stored | {"until": until, "job_ids": tuple(map(UUID, stored.get("job_ids", ())))})


class Workflow(models.Model):
    """One version of a workflow. It never changes: an edit retires it and adds another."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    name = models.CharField(max_length=KEY_LENGTH)
    version = models.IntegerField()
    description = models.TextField(default="")
    topic = models.CharField(max_length=KEY_LENGTH, default="")
    steps = models.JSONField(help_text="As the API takes them, except that raw JSON is kept as text.")
    created_at = models.DateTimeField(default=timezone.now)
    retired_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(name="workflow_version", fields=("tenant", "name", "version")),
            models.UniqueConstraint(name="current_workflow", fields=("tenant", "name"), condition=Q(retired_at=None)),
        )

    def __str__(self) -> str:
        return self.name

    @cached_property
    def is_sensitive(self) -> bool:
        return any(step.get("sensitive") for step in self.steps)

    @cached_property
    def has_wait(self) -> bool:
        return any(step["type"] == "wait" for step in self.steps)


@lru_cache(maxsize=500)
def workflow_version(version_id: UUID) -> Workflow:
    return Workflow.objects.get(id=version_id)


class RunQueue(models.Model):
    """The lock on a tenant's triggers, runs and digests. It also says when the first of its runs is due."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True)
    due_at = models.DateTimeField(null=True, db_index=True)

    def __str__(self) -> str:
        return f"Runs of {self.tenant_id}"


class Trigger(models.Model):
    """One request to run a workflow for some people."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    test = models.BooleanField()
    name = models.CharField(max_length=KEY_LENGTH, help_text="Its workflow's.")
    workflow_id = models.UUIDField(help_text="The version that was current when it was accepted.")
    made_by = models.UUIDField(null=True, help_text="The id of the API key that made it, if one did.")
    cancellation_key = models.UUIDField(null=True, help_text="A hash, with its tenant, workflow and `test`.")
    actor_id = models.CharField(max_length=SUBSCRIBER_ID_LENGTH, default="")
    sealed_addressees = models.BinaryField(default=b"", help_text="Encrypted JSON, which `workflows.addressees` reads.")
    sealed_data = models.BinaryField(default=b"", help_text="An encrypted JSON object.")
    sealed_actor = models.BinaryField(default=b"", help_text="An encrypted JSON object.")
    is_bulk = models.BooleanField(help_text="It is for a list or a crowd, and gives way to those that are not.")

    due_at = models.DateTimeField(null=True, help_text="Its place in line, until everyone has a run.")
    cursor = models.UUIDField(null=True, help_text="The last subscriber whom the fan-out has passed.")
    cancelled = models.BooleanField(default=False, help_text="The runs that it has yet to make start as cancelled.")
    holders = models.IntegerField(default=0, help_text="How many of its runs hold its data.")
    room = models.IntegerField(default=0, help_text="What a test trigger takes of its tenant's limit, in bytes.")
    error_code = models.CharField(max_length=50, default="")
    error_message = models.TextField(default="")

    addressees: str = encrypted_text("sealed_addressees")
    data: str = encrypted_text("sealed_data")
    actor: str = encrypted_text("sealed_actor")

    class Meta:
        indexes = (
            models.Index(name="trigger_history", fields=("tenant", "test", "id")),
            models.Index(name="trigger_failed", fields=("tenant", "test", "id", "error_code"), condition=HAS_ERROR),
            models.Index(name="trigger_actor", fields=("tenant", "actor_id", "id"), condition=HAS_ACTOR),
            models.Index(name="trigger_due", fields=("tenant", "is_bulk", "test", "due_at"), condition=IS_DUE_SOMETIME),
            models.Index(
                name="trigger_cancellation", fields=("cancellation_key",), condition=Q(cancellation_key__isnull=False)
            ),
        )

    def __str__(self) -> str:
        return str(self.id)

    @property
    def owner(self) -> str:
        return f"{self.tenant_id}/trigger/{self.id}"

    @property
    def workflow(self) -> Workflow:
        return workflow_version(self.workflow_id)

    @property
    def created_at(self) -> datetime:
        return time_of(self.id)


class Run(models.Model):
    """One person's way through a workflow's steps.

    The runs of one digest share a `digest_id`. When it closes, the oldest carries it on and the rest are `digested`.
    """

    class Status(models.TextChoices):
        WAITING = "waiting"
        COMPLETED = "completed"
        DIGESTED = "digested"
        THROTTLED = "throttled"
        CANCELLED = "cancelled"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    test = models.BooleanField()
    trigger = models.ForeignKey(Trigger, models.CASCADE, related_name="runs", db_index=False)
    name = models.CharField(max_length=KEY_LENGTH, help_text="Its workflow's.")
    workflow_id = models.UUIDField(help_text="The version whose steps it walks.")
    subscriber_id = models.UUIDField(help_text="A test key's object may have one that no subscriber has.")
    external_id = models.CharField(max_length=SUBSCRIBER_ID_LENGTH, help_text="Empty once they have been erased.")

    status = models.CharField(max_length=10, choices=Status, default=Status.WAITING.value)
    position = models.SmallIntegerField(default=0, help_text="The index of the step that it is at.")
    results = models.JSONField(default=dict, help_text="A `Result` for each step that it has reached, by id.")
    due_at = models.DateTimeField(null=True, help_text="When a worker next looks at it.")
    rank = models.SmallIntegerField(choices=Rank, default=Rank.LIVE.value)
    digest_id = models.UUIDField(null=True)
    watches_jobs = models.BooleanField(default=False, help_text="A step may wait for what becomes of its jobs.")
    error_code = models.CharField(max_length=50, default="")
    error_message = models.TextField(default="")
    finished_at = models.DateTimeField(null=True, help_text="Empty while it can be retried, or its digest goes on.")
    cancel_was_late = models.BooleanField(default=False, help_text="Its digest's message had already been made.")
    holds_data = models.BooleanField(default=True, help_text="Its trigger's data is kept for it.")

    class Meta:
        indexes = (
            models.Index(name="run_history", fields=("tenant", "test", "id")),
            models.Index(name="run_status", fields=("tenant", "test", "status", "id", "name")),
            models.Index(name="run_trigger", fields=("trigger", "id", "status")),
            models.Index(name="run_workflow", fields=("tenant", "test", "name", "id", "status")),
            models.Index(name="run_subscriber", fields=("subscriber_id", "id")),
            models.Index(name="run_due", fields=("tenant", "rank", "due_at", "id"), condition=IS_DUE_SOMETIME),
            models.Index(name="run_digest", fields=("digest_id",), condition=Q(digest_id__isnull=False)),
            models.Index(name="run_holds_data", fields=("tenant", "finished_at"), condition=MAY_RELEASE_DATA),
        )
        constraints = (models.UniqueConstraint(name="one_run", fields=("trigger", "subscriber_id")),)

    def __str__(self) -> str:
        return str(self.id)

    @property
    def workflow(self) -> Workflow:
        return workflow_version(self.workflow_id)

    @property
    def created_at(self) -> datetime:
        return time_of(self.id)

    @property
    def step(self) -> Fields:
        """The step that it is at. A completed run has none."""
        step: Fields = self.workflow.steps[self.position]
        return step

    @property
    def current_wait(self) -> Result | None:
        """The result of its step, if that is a delay, digest or wait which has begun and not ended."""
        result = self.result_of(self.step["id"]) if self.status == Run.Status.WAITING else None
        return result if result and result.status == StepStatus.WAITING else None

    @property
    def has_sent_digest(self) -> bool:
        """Whether it has made a message that speaks for other runs too."""
        return any(result.items > 1 and not result.shared for result in self.all_results())

    @property
    def digest_position(self) -> int:
        """The index of the last digest step that it has come out of, or -1."""
        steps = enumerate(self.workflow.steps[: self.position])
        results = ((index, self.result_of(step["id"])) for index, step in steps if step["type"] == "digest")
        return max((index for index, each in results if each and each.status != StepStatus.SKIPPED), default=-1)

    @property
    def job_ids(self) -> list[UUID]:
        return [job_id for result in self.all_results() for job_id in result.job_ids]

    @property
    def own_job_ids(self) -> list[UUID]:
        """The jobs that it has made for its own trigger alone."""
        own = (result for result in self.all_results() if result.items == 1 and not result.shared)
        return [job_id for result in own for job_id in result.job_ids]

    @property
    def digest_job_ids(self) -> list[UUID]:
        """The jobs that have been made for the digest that it carries."""
        if (
            self.digest_id is None
            or self.status == Run.Status.DIGESTED
            or self.digest_position < 0
            or self.is_gathering
        ):
            return []
        results = (self.result_of(step["id"]) for step in self.workflow.steps[self.digest_position :])
        return [job_id for result in results if result for job_id in result.job_ids]

    @property
    def is_gathering(self) -> bool:
        return self.current_wait is not None and self.step["type"] == "digest"

    def result_of(self, step_id: str) -> Result | None:
        return Result.from_json(self.results[step_id]) if step_id in self.results else None

    def all_results(self) -> Iterator[Result]:
        return map(Result.from_json, self.results.values())

    def set_result(self, result: Result) -> None:
        """Set the result of the step that it is at."""
        self.results = self.results | {self.step["id"]: result.to_json()}  # A new dict, so that a change is noticed.


def carriers_of(digest_ids: Iterable[object]) -> models.QuerySet[Run]:
    """Return the run that carries each of these closed digests."""
    return Run.objects.filter(digest_id__in=digest_ids).exclude(status=Run.Status.DIGESTED)


class OpenDigest(models.Model):
    """A digest that still takes items. Its items are the runs with its `digest_id`."""

    key = models.UUIDField(primary_key=True, help_text="A hash of its tenant, `test`, workflow, step, person and key.")
    tenant = models.ForeignKey(Tenant, models.CASCADE)
    digest_id = models.UUIDField(unique=True, default=new_id)
    closes_at = models.DateTimeField(db_index=True)
    count = models.IntegerField(default=0)
    size = models.IntegerField(default=0, help_text="Of its items' data and actors, in bytes.")

    def __str__(self) -> str:
        return str(self.digest_id)


class ThrottlePass(models.Model):
    """A run that a throttle let through. It counts against the next ones until it expires."""

    tenant = models.ForeignKey(Tenant, models.CASCADE)
    key = models.UUIDField(help_text="As in `OpenDigest`.")
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        indexes = (models.Index(name="throttle_pass", fields=("key", "expires_at")),)

    def __str__(self) -> str:
        return str(self.key)


class Nudge(models.Model):
    """Says that a run's job has news. It has no foreign keys, so that recording the news waits for no lock."""

    tenant_id = models.UUIDField(db_index=True)
    run_id = models.UUIDField()

    def __str__(self) -> str:
        return str(self.run_id)


class KeptOutcome(models.Model):
    """What had become of a job when retention purged it, for a run that had not finished."""

    job_id = models.UUIDField(primary_key=True)
    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    status = models.CharField(max_length=10, choices=StepStatus)
    delivered = models.BooleanField()
    read = models.BooleanField()

    def __str__(self) -> str:
        return str(self.job_id)


class StepCount(models.Model):
    """How many runs, of any version of a workflow, have a step with this status. Purging them does not lower it."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    test = models.BooleanField()
    name = models.CharField(max_length=KEY_LENGTH)
    step = models.CharField(max_length=STEP_ID_LENGTH)
    status = models.CharField(max_length=10, choices=StepStatus)
    count = models.BigIntegerField()

    class Meta:
        constraints = (models.UniqueConstraint(name="step_count", fields=("tenant", "test", "name", "step", "status")),)

    def __str__(self) -> str:
        return f"{self.count} {self.status} at {self.step}"
