"""Store what a tenant sends. When this returns, outside any other transaction, the jobs are durable."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import islice
from typing import Any

from django.db import connection, transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac
from rest_framework import serializers

from jobs import listeners, sandbox
from jobs.channels import CHANNELS, Caller, Message
from jobs.content import seal
from jobs.engine import ordering
from jobs.idempotency import Receipt, RequestKey, take_field_keys, take_request_key
from jobs.models import PATH_LENGTH, Campaign, Content, Job, Recipient, RetryRule, State
from jobs.options import DEFAULT_ATTEMPTS, Options, Priority
from jobs.tickets import wake_workers
from notifykit.core.api.fields import Fields, Schema, built, validated
from notifykit.core.api.large_requests import LARGE_BYTES
from notifykit.core.api.parsing import BatchItem
from notifykit.core.db.sql import insert
from notifykit.core.errors import MAX_PROBLEMS, Conflict, Invalid, Problem, Refusal
from notifykit.core.ids import new_id, time_of
from tenants.limits import take_quota

# Turn the body of a sending request into notifications.


@dataclass(frozen=True, slots=True)
class JobRequest:
    """`options` holds the fields of `jobs.options.Options`. One that is not `counted` uses no quota.

    `retry_rule` is for a `maxAttempts` that is ours, and not the caller's.
    """

    channel: str
    message: Message
    options: Fields
    counted: bool = True
    silent: bool = False
    retry_rule: RetryRule | None = None


class Batch(Schema):
    notifications = serializers.ListField(
        allow_empty=False,
        error_messages={"required": "is required", "empty": "must not be empty", "not_a_list": "must be a list"},
    )


def validate(sender: Caller, channel: str, data: object) -> JobRequest:
    fields = validated(CHANNELS[channel].schema, data)
    return JobRequest(channel, CHANNELS[channel].validator(sender)(fields), options_in(fields))


def validate_batch(sender: Caller, data: object) -> list[JobRequest]:
    """All or none. The refusal names the bad items, as many as it has room for, and takes its status from the first."""
    validator = cache(lambda channel: CHANNELS[channel].validator(sender))
    notifications: list[JobRequest] = []
    # The refusals themselves are not kept: their tracebacks hold the items, in a cycle with this frame.
    problems: list[Problem] = []
    kind, code = Refusal, ""
    for index, given in enumerate(validated(Batch, data)["notifications"]):
        item: Any = given.read() if isinstance(given, BatchItem) else given
        try:
            channel = channel_of(item)
            fields = validated(CHANNELS[channel].schema, {name: item[name] for name in item if name != "type"})
            notifications.append(JobRequest(channel, validator(channel)(fields), options_in(fields)))
        except Refusal as refusal:
            if not problems:
                kind, code = type(refusal), refusal.code
            problems += [problem.under(f"notifications.{index}") for problem in refusal.problems]
            if len(problems) > MAX_PROBLEMS or refusal.code == "over_budget":
                break
    if problems:
        raise kind.of(problems, code=code)
    return notifications


def options_in(fields: Fields) -> Fields:
    """Return the engine's options alone, so that the content is not kept twice."""
    names = built(Options).fields
    return {name: value for name, value in fields.items() if name in names}


def channel_of(item: object) -> str:
    if not isinstance(item, dict):
        raise Invalid("must be an object")
    channel = item.get("type")
    if not isinstance(channel, str) or channel[:100].lower() not in CHANNELS:
        raise Invalid(f"must be one of {', '.join(CHANNELS)}", field="type")
    return channel.lower()


INBOX = "inbox"
RECIPIENTS_AT_ONCE = 2000  # A batch can have 50,000, and each object is far larger than its address.


def enqueue(
    sender: Caller,
    notifications: Sequence[JobRequest],
    *,
    request_key: RequestKey | None = None,
    refuse_repeats: bool = False,
) -> list[Receipt]:
    """Store all or none, and give a receipt for each. Raises `Replay` if another request has taken `request_key`."""
    now = timezone.now()
    jobs = [new_job(sender, notification, now) for notification in notifications]
    keys = [notification.options.get("idempotencyKey") for notification in notifications]
    with transaction.atomic():
        receipts = take_field_keys(sender, keys, [Receipt(job.id, job.channel) for job in jobs])
        if request_key:
            take_request_key(sender, request_key, receipts)
        if refuse_repeats and (repeat := next((receipt for receipt in receipts if receipt.duplicate), None)):
            raise Conflict(
                f"was already used for job {repeat.job_id}",
                field="idempotencyKey",
                code="duplicate",
                jobId=repeat.job_id,
            )
        new = {
            job: one for job, one, receipt in zip(jobs, notifications, receipts, strict=True) if not receipt.duplicate
        }
        store(sender, new)
        if not sender.test:
            take_quota(sender.tenant, [one.channel for one in new.values() if one.counted])
        elif not sender.tenant.is_platform:
            sandbox.take_room(sender.tenant.id, {job.id: one.message for job, one in new.items()})
    return receipts


def new_job(sender: Caller, notification: JobRequest, now: datetime) -> Job:
    options, message = notification.options, notification.message
    job_id = message.job_id or new_id()
    due_at = max(now, options.get("sendAt", now))
    destination = INBOX if sender.test else message.destination
    usual_rule = RetryRule.EVERY_TRY if "maxAttempts" in options else RetryRule.OWN_FAULTS
    return Job(
        id=job_id,
        tenant_id=sender.tenant.id,
        test=sender.test,
        channel=notification.channel,
        priority=priority_for(sender, options.get("priority", Priority.NORMAL)),
        campaign=options.get("campaign", ""),
        destination=destination,
        window_key=destination,
        path=hashed(message.path) if message.path and not sender.test else "",
        size=max(len(message.body), message.rendered_size),
        max_attempts=options.get("maxAttempts", DEFAULT_ATTEMPTS),
        retry_rule=(notification.retry_rule or usual_rule).value,
        at_most_once=options.get("atMostOnce", False),
        send_at=options.get("sendAt"),
        expires_at=options.get("expiresAt"),
        ordering_key=options.get("orderingKey"),
        state=State.SCHEDULED if due_at > now else State.READY,
        due_at=due_at,
        created_at=time_of(job_id),
        silent=notification.silent,
        tallied=notification.counted and not sender.test and sender.tenant.limits.jobs_per_month is None,
    )


def hashed(path: str) -> str:
    """A URL's path is often a secret, so the hash is keyed."""
    return salted_hmac("jobs.path", path, algorithm="sha256").hexdigest()[:PATH_LENGTH]


def priority_for(sender: Caller, asked: int) -> int:
    if sender.tenant.is_platform:
        return Priority.CRITICAL.value
    return int(asked if sender.tenant.limits.chooses_priority else Priority.LOW)


def store(sender: Caller, new: dict[Job, JobRequest]) -> None:
    jobs = list(new)
    if not sender.test and (names := sorted({job.campaign for job in jobs} - {""})):
        campaigns = [Campaign(tenant=sender.tenant, name=name) for name in names]
        Campaign.objects.bulk_create(campaigns, ignore_conflicts=True)
    ordering.lock(jobs)
    ordering.line_up(jobs)
    insert(jobs)
    insert_contents([seal(job, one.message) for job, one in new.items()])
    recipients = (Recipient(job_id=job.id, key=key) for job, one in new.items() for key in one.message.recipients)
    while some := list(islice(recipients, RECIPIENTS_AT_ONCE)):
        insert(some)
    for listener in listeners.on_accepted:
        listener(jobs)
    wake_workers(job.lane for job in jobs if job.state == State.READY)


def insert_contents(contents: Sequence[Content]) -> None:
    """Large contents go to PostgreSQL in binary. As text they would be several copies, each twice the size."""
    if connection.vendor != "postgresql" or all(len(one.body) <= LARGE_BYTES // 4 for one in contents):
        insert(contents)
        return
    statement = "COPY jobs_content (job_id, body, private, secret) FROM STDIN (FORMAT BINARY)"
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(statement) as copy:
        copy.set_types(["uuid", "bytea", "bytea", "bytea"])
        for one in contents:
            copy.write_row((one.job_id, one.body, one.private, one.secret))
