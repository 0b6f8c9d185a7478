"""The queue's tables."""

from functools import reduce
from operator import and_, or_
from uuid import UUID

from django.db import models
from django.db.models import Q
from django.utils import timezone

from jobs.options import DEFAULT_ATTEMPTS, MAX_METADATA_KEY, Lane, Priority
from jobs.outcomes import STOPPED, RecipientStatus, Unsent
from notifykit.core.encryption import encrypted_text
from notifykit.core.ids import new_id, parse_id
from tenants.models import Tenant

DESTINATION_LENGTH = 300
PROVIDER_NAME_LENGTH = 40
CONSUMER_LENGTH = 255
EVENT_TYPE_LENGTH = 200
# Between an ordering key and its scope. A tenant's own key cannot contain it.
SCOPE_MARK = "\x1f"
# Between a destination and a path, in the key of a path's own window. No destination contains it.
PATH_MARK = "#"
PATH_LENGTH = 8
WINDOW_KEY_LENGTH = DESTINATION_LENGTH + len(PATH_MARK) + PATH_LENGTH
INBOX = "inbox"  # A test job's destination, and the provider in the log of a live job that is captured.
# After a destination, the key of the window for its jobs that `onlyDeliverTo` is expected to capture whole.
INBOX_WINDOW = PATH_MARK + INBOX
ENDPOINT_PREFIX = "endpoint:"


def destination_in(window_key: str) -> str:
    return window_key.partition(PATH_MARK)[0]


def destination_of(endpoint_id: UUID | str) -> str:
    return f"{ENDPOINT_PREFIX}{endpoint_id}"


def endpoint_id_in(destination: str) -> UUID | None:
    return parse_id(destination.removeprefix(ENDPOINT_PREFIX)) if destination.startswith(ENDPOINT_PREFIX) else None


def scoped_ordering_key(key: str, scope: UUID) -> str:
    """Return an ordering key whose jobs wait only for those with the same key in the same scope."""
    return f"{key}{SCOPE_MARK}{scope.hex}"


class State(models.TextChoices):
    SCHEDULED = "scheduled"
    BEHIND = "behind", "Behind another with its ordering key"
    BACKOFF = "backoff", "Backing off"
    HELD = "held", "Parked until its window opens"
    PAUSED = "paused", "Parked until a pause is lifted"
    READY = "ready"
    SENDING = "sending"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class RetryRule(models.TextChoices):
    """What limits a job's tries."""

    OWN_FAULTS = "own_faults", "Failures that may be its own spend attempts"
    EVERY_TRY = "every_try", "Every failure but a slow-down spends an attempt"
    TIME = "time", "It is tried until its time is up, however many attempts that takes"


PENDING = (State.SCHEDULED, State.BEHIND, State.BACKOFF, State.HELD, State.PAUSED, State.READY)
STATES_BY_STATUS: dict[str, tuple[State, ...]] = {
    "pending": PENDING,
    "processing": (State.SENDING,),
    "completed": (State.COMPLETED,),
    "failed": (State.FAILED,),
    "cancelled": (State.CANCELLED,),
}
STATUS_BY_STATE: dict[str, str] = {state: status for status, states in STATES_BY_STATUS.items() for state in states}

# SQLite uses a partial index only for a query that repeats its condition, so these are shared, and hold no IN.
HEAD = Q(ordering_key__isnull=False, position__isnull=True, finished_at__isnull=True)
MAY_EXPIRE = Q(expires_at__isnull=False, finished_at__isnull=True)
IN_A_CAMPAIGN = Q(campaign__gt="")
FOR_A_CONSUMER = Q(consumer__gt="")
OF_AN_EVENT = Q(event_type__gt="")
WAITS_FOR_AN_ENDPOINT = Q(endpoint_id__isnull=False, finished_at__isnull=True)
# The API shows both of these as failed. Pages and alerts count only the second as a failure.
WAS_STOPPED = Q(state=State.FAILED, error_code=STOPPED)
IS_A_FAILURE = Q(state=State.FAILED) & ~Q(error_code=STOPPED)
PARKS_JOBS = Q(has_parked_jobs=True, off_since__isnull=True)
AWAITS_RECOVERY = Q(state=State.BACKOFF, awaits_recovery=True)
# Most email and every test job has one of these destinations, so an index of them would narrow no search.
COMMON_DESTINATIONS = ("providers", "platform", INBOX)
HAS_OWN_DESTINATION = reduce(and_, (~Q(destination=destination) for destination in COMMON_DESTINATIONS))
# The statuses of a recipient for whom the message went wrong, the worst first.
SETBACKS = (RecipientStatus.COMPLAINED, RecipientStatus.BOUNCED, RecipientStatus.FAILED, RecipientStatus.SUPPRESSED)
HAD_A_SETBACK = reduce(or_, (Q(status=status.value) for status in SETBACKS))


class Job(models.Model):
    """One message to deliver. Its content is kept apart, because the engine rewrites this row often."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    test = models.BooleanField(default=False)
    channel = models.CharField(max_length=20)
    priority = models.SmallIntegerField(choices=Priority)
    campaign = models.CharField(max_length=100, default="")
    destination = models.CharField(max_length=DESTINATION_LENGTH)
    path = models.CharField(max_length=PATH_LENGTH, default="", help_text="A keyed hash of `Message.path`.")
    window_key = models.CharField(
        max_length=WINDOW_KEY_LENGTH, help_text="Its destination, or its path's own window while that is in trouble."
    )
    size = models.IntegerField(help_text="Of its content, in bytes.")

    # A job that carries an event keeps these, so that it can be found after its content or its endpoint has gone.
    event_type = models.CharField(max_length=EVENT_TYPE_LENGTH, default="", db_default="")
    consumer = models.CharField(max_length=CONSUMER_LENGTH, default="", db_default="")
    endpoint_id = models.UUIDField(null=True)

    max_attempts = models.SmallIntegerField(default=DEFAULT_ATTEMPTS)
    retry_rule = models.CharField(max_length=10, choices=RetryRule, default=RetryRule.OWN_FAULTS.value)
    at_most_once = models.BooleanField(default=False)
    sensitive = models.BooleanField(default=False, help_text="Its content is shown to nobody.")
    has_metadata = models.BooleanField(default=False, db_default=False)
    made_by = models.UUIDField(null=True, help_text="The id of the API key that made it, if one did.")
    run_id = models.UUIDField(null=True, help_text="The id of the workflow's run that made it, if one did.")
    send_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    ordering_key = models.CharField(max_length=300, null=True)  # noqa: DJ001

    state = models.CharField(max_length=10, choices=State)
    due_at = models.DateTimeField(help_text="When it became ready, or will.")
    position = models.BigIntegerField(null=True, help_text="Its place in line, while it is behind another.")
    lease = models.UUIDField(null=True)
    lease_until = models.DateTimeField(null=True)
    attempts = models.SmallIntegerField(default=0)
    waits = models.IntegerField(default=0, help_text="Tries in a row that had one error and spent no attempt.")
    lost_leases = models.SmallIntegerField(default=0)
    failing_since = models.DateTimeField(null=True, help_text="When it began to wait for trouble to end.")
    failed_at = models.DateTimeField(null=True, help_text="When its last try failed.")
    awaits_recovery = models.BooleanField(default=False, help_text="Its back-off ends when its destination recovers.")
    error_code = models.CharField(max_length=50, default="")
    error_message = models.TextField(default="")

    created_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    tallied = models.BooleanField(default=False, help_text="It counts as usage, but took from no quota.")
    erasable = models.BooleanField(default=False, help_text="It has content that retention will erase.")
    dismissed = models.BooleanField(default=False)
    captured = models.BooleanField(
        default=False, db_default=False, help_text="`onlyDeliverTo` sent some or all of it to the test inbox."
    )
    redacted = models.BooleanField(default=False, help_text="A person in it has been erased.")
    silent = models.BooleanField(default=False, help_text="It reports on another job, so nothing reports on it.")

    class Meta:
        indexes = (
            # The columns after `id` let a search skip jobs without reading them, which spares it indexes of its own.
            models.Index(name="job_history", fields=("tenant", "test", "id", "state", "channel")),
            models.Index(
                name="job_ready",
                fields=("channel", "priority", "tenant", "campaign", "window_key", "due_at", "id"),
                condition=Q(state=State.READY),
            ),
            models.Index(
                name="job_ready_by_window",
                fields=("channel", "priority", "tenant", "window_key", "campaign"),
                condition=Q(state=State.READY),
            ),
            models.Index(
                name="job_held",
                fields=("tenant", "channel", "window_key", "priority", "due_at"),
                condition=Q(state=State.HELD),
            ),
            models.Index(name="job_paused", fields=("tenant", "id"), condition=Q(state=State.PAUSED)),
            models.Index(name="job_sending", fields=("tenant", "window_key"), condition=Q(state=State.SENDING)),
            models.Index(name="job_awaits_recovery", fields=("tenant", "destination"), condition=AWAITS_RECOVERY),
            models.Index(name="job_scheduled", fields=("due_at",), condition=Q(state=State.SCHEDULED)),
            models.Index(name="job_backoff", fields=("due_at",), condition=Q(state=State.BACKOFF)),
            models.Index(name="job_failed", fields=("tenant", "test", "id"), condition=Q(state=State.FAILED)),
            models.Index(
                name="job_failure",
                fields=("tenant", "test", "id", "state", "error_code", "channel"),
                condition=IS_A_FAILURE,
            ),
            models.Index(
                name="job_stopped",
                fields=("tenant", "test", "id", "state", "error_code", "channel"),
                condition=WAS_STOPPED,
            ),
            models.Index(
                name="job_failed_at", fields=("tenant", "test", "dismissed", "finished_at"), condition=IS_A_FAILURE
            ),
            models.Index(
                name="job_destination",
                fields=("tenant", "test", "destination", "id", "path", "state"),
                condition=HAS_OWN_DESTINATION,
            ),
            models.Index(
                name="job_consumer",
                fields=("tenant", "test", "consumer", "id", "state", "endpoint_id", "event_type"),
                condition=FOR_A_CONSUMER,
            ),
            models.Index(
                name="job_event_type",
                fields=("tenant", "test", "event_type", "id", "state", "endpoint_id"),
                condition=OF_AN_EVENT,
            ),
            models.Index(name="job_endpoint_waiting", fields=("endpoint_id", "test"), condition=WAITS_FOR_AN_ENDPOINT),
            models.Index(name="job_expiry", fields=("expires_at",), condition=MAY_EXPIRE),
            models.Index(name="job_erasable", fields=("tenant", "finished_at"), condition=Q(erasable=True)),
            models.Index(
                name="job_campaign",
                fields=("tenant", "test", "campaign", "state", "id", "channel"),
                condition=IN_A_CAMPAIGN,
            ),
            models.Index(
                name="job_campaign_failure",
                fields=("tenant", "test", "campaign", "state", "id", "error_code", "channel"),
                condition=IN_A_CAMPAIGN & IS_A_FAILURE,
            ),
            models.Index(
                name="job_campaign_stopped",
                fields=("tenant", "test", "campaign", "state", "error_code", "id", "channel"),
                condition=IN_A_CAMPAIGN & WAS_STOPPED,
            ),
            models.Index(
                name="job_campaign_scheduled",
                fields=("tenant", "test", "campaign", "state", "due_at"),
                condition=IN_A_CAMPAIGN & Q(state=State.SCHEDULED),
            ),
            models.Index(
                name="job_behind",
                fields=("tenant", "test", "ordering_key", "position"),
                condition=Q(position__isnull=False),
            ),
        )
        constraints = (
            models.UniqueConstraint(name="one_head", fields=("tenant", "test", "ordering_key"), condition=HEAD),
        )

    def __str__(self) -> str:
        return str(self.id)

    @property
    def status(self) -> str:
        return STATUS_BY_STATE[self.state]

    @property
    def was_stopped(self) -> bool:
        return self.state == State.FAILED and self.error_code == STOPPED

    @property
    def is_a_failure(self) -> bool:
        return self.state == State.FAILED and not self.was_stopped

    @property
    def shown_status(self) -> str:
        """Its status on pages, in logs and in metrics, which tell a stopped job from a failed one."""
        return "stopped" if self.was_stopped else self.status

    @property
    def given_ordering_key(self) -> str | None:
        return self.ordering_key and self.ordering_key.partition(SCOPE_MARK)[0]

    @property
    def lane(self) -> Lane:
        return Lane(self.tenant_id, self.channel, self.priority)

    @property
    def is_in_inbox_window(self) -> bool:
        return self.window_key.endswith(INBOX_WINDOW)

    @property
    def path_key(self) -> str:
        """The key of its path's own window, or of its destination's if it has no path."""
        return f"{self.destination}{PATH_MARK}{self.path}" if self.path else self.destination


class DeadLetter(Job):
    class Meta:
        proxy = True
        verbose_name = "failed job"


class Content(models.Model):
    """A job's message. Every part is encrypted, and `jobs.content` reads them."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True)
    body = models.BinaryField()
    private = models.BinaryField(help_text="Encrypted, and shown to its tenant.")
    secret = models.BinaryField(help_text="Encrypted, and shown to nobody.")

    def __str__(self) -> str:
        return f"Content of {self.job_id}"


class Recipient(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="recipients")
    key = models.CharField(max_length=320)
    status = models.CharField(max_length=10, choices=RecipientStatus, default="", db_default="")
    detail = models.TextField(default="", db_default="")
    message_id = models.CharField(
        max_length=200, default="", db_default="", help_text="Of its copy, if others in the job need another."
    )
    subscriber_id = models.UUIDField(null=True, help_text="If the job was sent to a subscriber, by their id.")

    class Meta:
        indexes = (
            models.Index(
                name="recipient_subscriber", fields=("subscriber_id", "job"), condition=Q(subscriber_id__isnull=False)
            ),
            models.Index(name="recipient_key", fields=("key", "job")),
            models.Index(name="recipient_setback", fields=("status", "job"), condition=HAD_A_SETBACK),
        )

    def __str__(self) -> str:
        return self.key


class MetadataEntry(models.Model):
    """One key and value of a job's metadata."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="+")
    key = models.CharField(max_length=MAX_METADATA_KEY)
    value = models.TextField()
    digest = models.UUIDField(help_text="Of the job's tenant, whether it is a test, the key and the value.")

    class Meta:
        indexes = (models.Index(name="metadata_digest", fields=("digest", "job")),)

    def __str__(self) -> str:
        return self.key


class DeliveryLog(models.Model):
    """One call to the far side."""

    id = models.UUIDField(primary_key=True, default=new_id)
    job = models.ForeignKey(Job, models.CASCADE, related_name="logs")
    attempt = models.SmallIntegerField()
    accepted = models.BooleanField()
    unknown = models.BooleanField(default=False, help_text="It may have been accepted, so a repeat is a duplicate.")
    provider = models.CharField(max_length=20, default="")
    provider_name = models.CharField(max_length=PROVIDER_NAME_LENGTH, default="")
    message_id = models.CharField(max_length=200, default="")
    status_code = models.SmallIntegerField(null=True)
    sealed_excerpt = models.BinaryField(default=b"", help_text="Encrypted, because a reply may echo the message.")
    error_code = models.CharField(max_length=50, default="")
    error_message = models.TextField(default="")
    created_at = models.DateTimeField(default=timezone.now)

    excerpt: str = encrypted_text("sealed_excerpt")

    class Meta:
        ordering = ("id",)
        indexes = (models.Index(name="log_message_id", fields=("message_id",), condition=Q(message_id__gt="")),)

    def __str__(self) -> str:
        return f"Attempt {self.attempt} of {self.job_id}"

    @property
    def owner(self) -> str:
        return f"job/{self.job_id}/excerpt"


class Retry(models.Model):
    """A failure that a retry took back. It keeps no error message, which may name a person who is erased later."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="retries")
    error_code = models.CharField(max_length=50)
    failed_at = models.DateTimeField()
    retried_at = models.DateTimeField()

    class Meta:
        ordering = ("id",)

    def __str__(self) -> str:
        return f"Retry of {self.job_id}"


class JobEvent(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="events", db_index=False)
    key = models.CharField(max_length=64)
    type = models.CharField(max_length=20)
    recipient = models.CharField(max_length=320)
    detail = models.TextField(default="")
    from_provider = models.BooleanField(default=False)
    message_id = models.CharField(max_length=200, default="")
    unsent = models.CharField(max_length=10, choices=Unsent, default="")
    occurred_at = models.DateTimeField()

    class Meta:
        ordering = ("occurred_at", "id")
        constraints = (models.UniqueConstraint(name="event_once", fields=("job", "key")),)

    def __str__(self) -> str:
        return f"{self.type} for {self.job_id}"


class CapturedMessage(models.Model):
    """What a job would have sent, but for a test key or `onlyDeliverTo`. It is encrypted, or empty if sensitive."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True)
    tenant = models.ForeignKey(Tenant, models.CASCADE)
    channel = models.CharField(max_length=20)
    body = models.BinaryField()
    private = models.BinaryField(help_text="Encrypted, as in the job's content.")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    position = models.BigIntegerField(null=True, help_text="For a live job: `SandboxUsage.captured` as it arrived.")

    class Meta:
        indexes = (
            models.Index(name="captured_live", fields=("tenant", "position"), condition=Q(position__isnull=False)),
        )

    def __str__(self) -> str:
        return str(self.job_id)


class IdempotencyKey(models.Model):
    class Kind(models.TextChoices):
        FIELD = "field"
        HEADER = "header"

    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    test = models.BooleanField()
    kind = models.CharField(max_length=6, choices=Kind)
    key = models.CharField(max_length=255)
    sealed_hash = models.BinaryField(default=b"", help_text="Encrypted, or guesses at a short code could be checked.")
    receipts = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    request_hash: str = encrypted_text("sealed_hash")

    class Meta:
        constraints = (models.UniqueConstraint(name="idempotency", fields=("tenant", "test", "kind", "key")),)

    def __str__(self) -> str:
        return self.key

    @property
    def owner(self) -> str:
        return f"{self.tenant_id}/request-hash"


class Campaign(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    name = models.CharField(max_length=100)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = (models.UniqueConstraint(name="campaign_name", fields=("tenant", "name")),)

    def __str__(self) -> str:
        return self.name


class CampaignTally(models.Model):
    """Part of a campaign's count of an event, or of its purged jobs with a status. The count is the sum of its rows."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    campaign = models.CharField(max_length=100)
    measure = models.CharField(max_length=20)
    count = models.IntegerField()
    is_total = models.BooleanField(help_text="The other rows are merged into this one.")

    class Meta:
        indexes = (
            models.Index(name="campaign_tally", fields=("tenant", "campaign", "measure")),
            models.Index(name="campaign_tally_new", fields=("id",), condition=Q(is_total=False)),
        )
        constraints = (
            models.UniqueConstraint(
                name="one_campaign_total", fields=("tenant", "campaign", "measure"), condition=Q(is_total=True)
            ),
        )

    def __str__(self) -> str:
        return f"{self.count} {self.measure}"


class Downtime(models.Model):
    """How long something that we send to has been failing."""

    down_since = models.DateTimeField(null=True, help_text="Its first failure since anything got through.")
    failed_at = models.DateTimeField(null=True, help_text="Its latest failure.")
    reported_down_since = models.DateTimeField(null=True, help_text="The outage that its owners were told of.")

    class Meta:
        abstract = True


class Window(Downtime):
    """How many jobs a tenant may have in flight to one destination, and how often it may start one.

    A path that fails gets a window of its own, so that the destination's other paths go on.
    """

    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    channel = models.CharField(max_length=20)
    key = models.CharField(max_length=WINDOW_KEY_LENGTH, help_text="A destination, or `Job.path_key`.")
    size = models.SmallIntegerField()
    failing_jobs = models.JSONField(
        default=list, help_text="The different jobs that have failed since one got through."
    )
    failing_paths = models.JSONField(default=dict, help_text="The different paths that have, and when.")
    diverted_paths = models.JSONField(default=list, help_text="The paths whose jobs belong in windows of their own.")
    closed = models.BooleanField(default=False)
    answering = models.BooleanField(default=False, help_text="Its last send got a reply of any kind.")
    has_parked_jobs = models.BooleanField(default=False, help_text="They are released when `held_until` passes.")
    held_until = models.DateTimeField(null=True)
    asked_until = models.DateTimeField(null=True, help_text="The end of the hold that the destination asked for.")
    rate = models.FloatField(null=True, help_text="Sends a second, while the destination limits them.")
    refused_rate = models.FloatField(null=True, help_text="The rate at which it last asked us to slow down.")
    limit_count = models.PositiveIntegerField(null=True, help_text="The most sends in any `limit_seconds`, by choice.")
    limit_seconds = models.PositiveIntegerField(null=True)
    limit_calls = models.JSONField(null=True, help_text="The buckets of that limit's sliding window.")
    off_since = models.DateTimeField(null=True, help_text="While it is switched off, not even a probe goes.")
    last_error_code = models.CharField(max_length=50, default="")
    last_error = models.TextField(default="")
    changed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = (models.UniqueConstraint(name="one_window", fields=("tenant", "channel", "key")),)
        indexes = (
            models.Index(name="window_parks", fields=("held_until", "tenant", "channel"), condition=PARKS_JOBS),
            models.Index(
                name="window_in_line",
                fields=("tenant", "channel", "closed", "answering", "held_until"),
                condition=PARKS_JOBS,
            ),
        )

    def __str__(self) -> str:
        return self.key

    @property
    def destination(self) -> str:
        return destination_in(self.key)

    @property
    def path(self) -> str:
        return self.key.partition(PATH_MARK)[2]


class Pause(models.Model):
    """Holds the jobs that match every part that is not empty."""

    class By(models.TextChoices):
        TENANT = "tenant"
        OPERATOR = "operator"
        CANCELLING = "cancelling", "A cancellation under way"

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, null=True, blank=True, help_text="Empty: every tenant.")
    channel = models.CharField(max_length=20, blank=True, default="")
    campaign = models.CharField(max_length=100, blank=True, default="")
    destination = models.CharField(max_length=DESTINATION_LENGTH, blank=True, default="")
    consumer = models.CharField(max_length=CONSUMER_LENGTH, blank=True, default="")
    event_type = models.CharField(max_length=EVENT_TYPE_LENGTH, blank=True, default="")
    reason = models.CharField(max_length=200, blank=True, default="", help_text="The tenant sees this.")
    by = models.CharField(max_length=10, choices=By, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    def __str__(self) -> str:
        labels = (self.consumer and f"consumer {self.consumer}", self.event_type and f"event type {self.event_type}")
        parts = (self.channel, self.campaign, self.destination, *labels)
        return ", ".join([str(self.tenant or "Every tenant"), *filter(None, parts)])


class PastPause(models.Model):
    """A pause or a suspension that has been lifted. The time that it lasted is not counted against the jobs it held."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, null=True)
    channel = models.CharField(max_length=20, default="")
    campaign = models.CharField(max_length=100, default="")
    destination = models.CharField(max_length=DESTINATION_LENGTH, default="")
    consumer = models.CharField(max_length=CONSUMER_LENGTH, default="")
    event_type = models.CharField(max_length=EVENT_TYPE_LENGTH, default="")
    created_at = models.DateTimeField()
    lifted_at = models.DateTimeField(default=timezone.now)
    released_up_to = models.UUIDField(null=True, help_text="A job's id, while the jobs that it parked are released.")

    class Meta:
        indexes = (models.Index(name="pause_releasing", fields=("id",), condition=Q(released_up_to__isnull=False)),)

    def __str__(self) -> str:
        return f"Paused from {self.created_at} to {self.lifted_at}"


class Heartbeat(models.Model):
    """A worker that is running."""

    id = models.UUIDField(primary_key=True)
    name = models.CharField(max_length=300)
    key = models.CharField(max_length=16, help_text="The fingerprint of the key that it encrypts with.")
    queues = models.JSONField()
    slots = models.IntegerField()
    in_flight = models.IntegerField()
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class Chore(models.Model):
    name = models.CharField(max_length=100, primary_key=True)
    due_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class Alert(models.Model):
    """An alert that Slack has yet to accept. Alerts with the same subject are posted as one line."""

    subject = models.TextField()
    detail = models.TextField(default="")
    count = models.IntegerField(default=1)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.subject


class Incident(models.Model):
    """A lasting problem that the operator has been alerted to, and will get an all-clear for."""

    name = models.CharField(max_length=100, primary_key=True)
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
