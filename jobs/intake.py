"""Validates sending requests and stores them as jobs. Outside a transaction, `enqueue` makes them durable."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import islice
from typing import Any, NamedTuple
from uuid import UUID

from django.db import connection
from django.utils import timezone
from django.utils.crypto import salted_hmac
from rest_framework import serializers

from jobs import listeners, metadata, sandbox
from jobs.allowlist import allowlist_of, route_new_jobs
from jobs.channels import CHANNELS, Caller, Message
from jobs.content import seal
from jobs.engine import ordering
from jobs.idempotency import Receipt, RequestKey, take_field_keys, take_request_key
from jobs.models import INBOX, PATH_LENGTH, Campaign, Content, Job, Recipient, RetryRule, State
from jobs.monitoring.logging import log_accepted
from jobs.options import DEFAULT_ATTEMPTS, Options, Priority
from jobs.tickets import wake_workers
from notifykit.core.api.fields import Fields, Schema, built, validated
from notifykit.core.api.large_requests import LARGE_BYTES
from notifykit.core.api.parsing import BatchItem
from notifykit.core.db.batches import batches_by_size
from notifykit.core.db.group_commit import GroupCommit
from notifykit.core.db.sql import build, insert
from notifykit.core.errors import MAX_PROBLEMS, Conflict, Invalid, Problem, Refusal
from notifykit.core.ids import new_id, time_of
from tenants.limits import take_quota

TEST_DESTINATION = INBOX  # Of every test key's job.
MAX_BYTES_IN_A_GROUP = 128 * 1024
RECIPIENTS_AT_ONCE = 2000  # A batch can have 50,000, and each object is far larger than its address.


class EventLabels(NamedTuple):
    """What a job that carries an event to an endpoint can be found and paused by."""

    event_type: str = ""
    consumer: str = ""
    endpoint_id: UUID | None = None


@dataclass(frozen=True, slots=True)
class JobRequest:
    """A validated request for one job. `options` holds the fields of `jobs.options.Options`.

    A job that is not `counted` uses no quota. `retry_rule` is for a `maxAttempts` that is ours, and not the caller's.
    """

    channel: str
    message: Message
    options: Fields
    counted: bool = True
    silent: bool = False
    retry_rule: RetryRule | None = None
    labels: EventLabels = EventLabels()  # noqa: RUF009
    run_id: UUID | None = None

    @property
    def metadata(self) -> dict[str, str]:
        return self.options.get("metadata") or {}


class Order(NamedTuple):
    """The arguments of one call to `enqueue`."""

    caller: Caller
    requests: Sequence[JobRequest]
    request_key: RequestKey | None
    refuse_repeats: bool


class Batch(Schema):
    notifications = serializers.ListField(
        allow_empty=False,
        error_messages={"empty": "must not be empty", "not_a_list": "must be a list"},
    )


def validate(caller: Caller, channel: str, data: object) -> JobRequest:
    fields = validated(CHANNELS[channel].schema, data)
    return JobRequest(channel, CHANNELS[channel].validator(caller)(fields), options_in(fields))


def validate_batch(caller: Caller, data: object) -> list[JobRequest]:
    """Return a request for every item, or raise a refusal that lists the bad ones and has the first one's status."""
    validator = cache(lambda channel: CHANNELS[channel].validator(caller))
    requests: list[JobRequest] = []
    # The refusals themselves are not kept: their tracebacks hold the items, in a cycle with this frame.
    problems: list[Problem] = []
    kind, code = Refusal, ""
    for index, raw in enumerate(validated(Batch, data)["notifications"]):
        item: Any = raw.read() if isinstance(raw, BatchItem) else raw
        try:
            channel = channel_of(item)
            fields = validated(CHANNELS[channel].schema, {name: item[name] for name in item if name != "type"})
            requests.append(JobRequest(channel, validator(channel)(fields), options_in(fields)))
        except Refusal as refusal:
            if not problems:
                kind, code = type(refusal), refusal.code
            problems += [problem.under(f"notifications.{index}") for problem in refusal.problems]
            if len(problems) > MAX_PROBLEMS or refusal.code == "over_budget":
                break
    if problems:
        raise kind.of(problems, code=code)
    return requests


def enqueue(
    caller: Caller,
    requests: Sequence[JobRequest],
    *,
    request_key: RequestKey | None = None,
    refuse_repeats: bool = False,
) -> list[Receipt]:
    """Store all the jobs or none, and return their receipts. Raise `Replay` if `request_key` has been used."""
    order = Order(caller, requests, request_key, refuse_repeats)
    receipts = group_commit.commit(order, key=group_key(caller, requests))
    log_accepted(caller.tenant.id, receipts)
    return receipts


def group_key(caller: Caller, requests: Sequence[JobRequest]) -> Hashable | None:
    """Return what single messages must have in common to share a transaction: whatever decides their locks."""
    if len(requests) != 1 or len(requests[0].message.body) > MAX_BYTES_IN_A_GROUP:
        return None
    channel, options = requests[0].channel, requests[0].options
    return caller.tenant.id, caller.test, caller.key_id, channel, options.get("campaign"), options.get("orderingKey")


def store_orders(orders: Sequence[Order]) -> list[list[Receipt]]:
    """Take the keys and the quota for one caller's orders, store their jobs, and return each order's receipts."""
    caller, now = orders[0].caller, timezone.now()
    requests = [request for order in orders for request in order.requests]
    jobs = [new_job(caller, request, now) for request in requests]
    keys = [request.options.get("idempotencyKey") for request in requests]
    receipts = take_field_keys(caller, keys, [Receipt(job.id, job.channel) for job in jobs])
    unassigned = iter(receipts)
    by_order = [list(islice(unassigned, len(order.requests))) for order in orders]
    keyed = [(order.request_key, own) for order, own in zip(orders, by_order, strict=True) if order.request_key]
    for request_key, own in sorted(keyed, key=lambda pair: pair[0].key):  # In one order, so no deadlock.
        take_request_key(caller, request_key, own)
    for order, own in zip(orders, by_order, strict=True):
        if order.refuse_repeats and (repeat := next((receipt for receipt in own if receipt.duplicate), None)):
            message = f"was already used for job {repeat.job_id}"
            raise Conflict(message, field="idempotencyKey", code="duplicate", jobId=repeat.job_id)
    rows = zip(jobs, requests, receipts, strict=True)
    new = {job: request for job, request, receipt in rows if not receipt.duplicate}
    store(caller, new)
    if not caller.test:
        take_quota(caller.tenant, [request.channel for request in new.values() if request.counted])
    elif not caller.tenant.is_platform:
        sizes = {job.id: sandbox.stored_size(request.message, request.metadata) for job, request in new.items()}
        sandbox.take_room(caller.tenant.id, sizes)
    return by_order


group_commit = GroupCommit(store_orders)


def new_job(caller: Caller, request: JobRequest, now: datetime) -> Job:
    options, message = request.options, request.message
    job_id = message.job_id or new_id()
    due_at = max(now, options.get("sendAt", now))
    destination = TEST_DESTINATION if caller.test else message.destination
    usual_rule = RetryRule.EVERY_TRY if "maxAttempts" in options else RetryRule.OWN_FAULTS
    return build(
        Job,
        id=job_id,
        tenant_id=caller.tenant.id,
        test=caller.test,
        channel=request.channel,
        priority=priority_for(caller, options.get("priority", Priority.NORMAL)),
        campaign=options.get("campaign", ""),
        destination=destination,
        window_key=destination,
        path=hashed(message.path) if message.path and not caller.test else "",
        size=max(len(message.body), message.rendered_size),
        **request.labels._asdict(),
        max_attempts=options.get("maxAttempts", DEFAULT_ATTEMPTS),
        retry_rule=(request.retry_rule or usual_rule).value,
        at_most_once=options.get("atMostOnce", False),
        sensitive=options.get("sensitive", False),
        has_metadata=bool(request.metadata),
        made_by=caller.key_id,
        run_id=request.run_id,
        send_at=options.get("sendAt"),
        expires_at=options.get("expiresAt"),
        ordering_key=options.get("orderingKey"),
        state=State.SCHEDULED if due_at > now else State.READY,
        due_at=due_at,
        created_at=time_of(job_id),
        silent=request.silent,
        tallied=request.counted and not caller.test and caller.tenant.limits.jobs_per_month is None,
    )


def store(caller: Caller, new: dict[Job, JobRequest]) -> None:
    jobs, messages = list(new), {job: request.message for job, request in new.items()}
    if not caller.test and (names := sorted({job.campaign for job in jobs} - {""})):
        campaigns = [Campaign(tenant=caller.tenant, name=name) for name in names]
        Campaign.objects.bulk_create(campaigns, ignore_conflicts=True)
    if not caller.test and (allowlist := allowlist_of(caller.tenant)) is not None:
        route_new_jobs({job: request.message.recipients for job, request in new.items()}, allowlist)
    ordering.lock(jobs)
    ordering.line_up(jobs)
    insert(jobs)
    sealed = (seal(job, request.message) for job, request in new.items())
    for contents in batches_by_size(sealed, lambda content: len(content.body)):  # So that no batch is held twice.
        insert_contents(contents)
    recipients = (
        Recipient(job_id=job.id, key=key, subscriber_id=None if key in message.copies else message.subscriber_id)
        for job, message in messages.items()
        for key in message.recipients
    )
    while batch := list(islice(recipients, RECIPIENTS_AT_ONCE)):
        insert(batch)
    metadata.save({job: request.metadata for job, request in new.items() if job.has_metadata})
    for channel in sorted({job.channel for job in jobs if not job.test}):  # One order of locks, so no deadlock.
        CHANNELS[channel].accept(caller.tenant, {job: messages[job] for job in jobs if job.channel == channel})
    for listener in listeners.on_accepted:
        listener(jobs)
    wake_workers(job.lane for job in jobs if job.state == State.READY)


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


def hashed(path: str) -> str:
    """Return a short hash of a path. It is keyed, because a URL's path is often a secret."""
    return salted_hmac("jobs.path", path, algorithm="sha256").hexdigest()[:PATH_LENGTH]


def priority_for(caller: Caller, asked: int) -> int:
    if caller.tenant.is_platform:
        return Priority.CRITICAL.value
    return int(asked if caller.tenant.limits.chooses_priority else Priority.LOW)


def insert_contents(contents: Sequence[Content]) -> None:
    """Insert the contents. Large ones go to PostgreSQL in binary, because text would need several larger copies."""
    if connection.vendor != "postgresql" or all(len(content.body) <= LARGE_BYTES // 4 for content in contents):
        insert(contents)
        return
    statement = "COPY jobs_content (job_id, body, private, secret) FROM STDIN (FORMAT BINARY)"
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(statement) as copy:
        copy.set_types(["uuid", "bytea", "bytea", "bytea"])
        for content in contents:
            copy.write_row((content.job_id, content.body, content.private, content.secret))
