"""Makes the jobs of sending steps."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from content.library import template_called
from jobs.channels import CHANNELS, Caller, Message
from jobs.intake import JobRequest, enqueue, options_in
from jobs.options import Priority
from notifykit.core.api.fields import Fields, validated
from notifykit.core.api.parsing import RawJson
from notifykit.core.errors import Forbidden, Refusal
from recipients.channel import REASONS_IN_WORDS
from recipients.preferences.consent import Send, reasons_to_stop
from recipients.subscribers.data import write_data
from recipients.subscribers.search import all_addresses_of
from tenants.models import Tenant
from webhooks.catalogue import check_event_type
from webhooks.endpoints.events import fan_out
from workflows.failures import as_refusal
from workflows.models import Run
from workflows.paths import Path, paths_read, under
from workflows.steps import CHANNEL_STEPS, DIGEST, EVENT, SCHEMAS, as_given, without_type
from workflows.variables import WHOLE_ITEM, RunVariables

CAMPAIGN_PREFIX = "workflow:"


class Skip(Exception):
    """A step has nobody to send to. Its text says why."""


class Outgoing(NamedTuple):
    """The jobs that a run's step is about to make. `sends` is what its subscriber must consent to."""

    view: RunVariables
    caller: Caller
    requests: Sequence[JobRequest]
    sends: Sequence[Send] = ()


class Messages:
    """Makes the job requests of one batch of runs, and looks up each template, topic and provider once."""

    def __init__(self, tenant: Tenant) -> None:
        self.tenant = tenant
        self.validators: dict[tuple[bool, str], Callable[[Fields], Message]] = {}
        self.options: dict[tuple[UUID, int], Fields] = {}
        self.paths: dict[tuple[str, str], frozenset[Path]] = {}

    def outgoing(self, view: RunVariables) -> Outgoing:
        """Return what a run's step sends. Raise `Skip` if it has nowhere to go, or a `Refusal` if it cannot be made."""
        run, channel = view.run, view.run.step["type"]
        # A live key could read the jobs that it had made, and a digest holds other triggers' data.
        caller = Caller(self.tenant, run.test, view.trigger.made_by if run.test else None)
        if channel == EVENT:
            return Outgoing(view, caller, [for_run(view, request) for request in self.event_requests(view)])
        try:
            fields = self.fields_for(view)
            if (run.test, channel) not in self.validators:
                self.validators[run.test, channel] = CHANNELS[channel].validator(caller)
            message = self.validators[run.test, channel](fields)
        except Refusal as refusal:
            # Whatever else is wrong, such as a missing provider, makes no difference to someone with no address.
            if refusal.code == "no_address":
                raise Skip(f"The subscriber {refusal.problems[0].message}") from None
            if channel not in all_addresses_of(view.subscriber):
                raise Skip(f"The subscriber has no address for {channel}") from None
            raise
        sends = [
            Send(address, fields.get("marketing", False), fields.get("topic", ""), message.subscriber_id)
            for address in message.recipients
            if address not in message.copies
        ]
        return Outgoing(view, caller, [for_run(view, JobRequest(channel, message, options_in(fields)))], sends)

    def fields_for(self, view: RunVariables) -> Fields:
        """Return the fields of a request to send a run's message. It has only the variables that its template reads."""
        run, step = view.run, view.run.step
        if (place := (run.workflow_id, run.position)) not in self.options:
            topic = {"topic": run.workflow.topic} if run.workflow.topic else {}
            self.options[place] = topic | validated(SCHEMAS[step["type"]], without_type(as_given(step)))
        if (use := (step["template"], step["type"])) not in self.paths:
            self.paths[use] = paths_read(template_called(self.tenant, step["template"]), step["type"])
        variables = RawJson(write_data(view.values(self.paths[use])))
        fields = self.options[place] | {"subscriber": view.subscriber, "variables": variables}
        if under(DIGEST, self.paths[use]):
            fields["shorten"] = True  # Nobody knows beforehand how many items there will be.
            if view.is_sensitive:  # Its job stores the items whole.
                fields["sensitive"] = True
        if "expiresIn" in fields:
            fields["expiresAt"] = view.changes.now + timedelta(seconds=fields["expiresIn"])
        return fields

    def event_requests(self, view: RunVariables) -> list[JobRequest]:
        run, step = view.run, view.run.step
        check_event_type(self.tenant, step["eventType"])
        follows_digest = any(earlier["type"] == DIGEST for earlier in run.workflow.steps[: run.position])
        values = view.values(WHOLE_ITEM | {(DIGEST,)} if follows_digest else WHOLE_ITEM)
        data = {"workflow": run.name, "runId": run.id, "subscriber": run.external_id, **values}
        event = step | {"type": step["eventType"], "data": data, "sensitive": view.is_sensitive}
        if not (requests := fan_out(self.tenant, event)):
            raise Skip(f"No endpoint subscribes to {step['eventType']}")
        return requests


def for_run(view: RunVariables, request: JobRequest) -> JobRequest:
    """Mark a request as its run's. Jobs that come in crowds get defaults with which they hold up no other message."""
    run, options = view.run, request.options
    if view.trigger.is_bulk:
        options = {"priority": Priority.LOW, "campaign": (CAMPAIGN_PREFIX + run.name)[:100]} | options
    elif any("at" in step or "until" in step for step in run.workflow.steps[: run.position]):
        options = {"priority": Priority.LOW} | options
    return replace(request, options=options, run_id=run.id)


def refusals_among(tenant: Tenant, outgoing: Sequence[Outgoing]) -> dict[Run, str]:
    """Return why each of these messages would be stopped if it left now. It is asked again when it does leave."""
    by_channel = defaultdict(list)
    for each in outgoing:
        if (channel := each.view.run.step["type"]) in CHANNEL_STEPS:
            by_channel[channel].append(each)
    refusals = {}
    for channel, messages in by_channel.items():
        reasons = reasons_to_stop(tenant.id, channel, {send for each in messages for send in each.sends})
        for each in messages:
            if each.sends and all(send in reasons for send in each.sends):
                reason = reasons[each.sends[0]]
                refusals[each.view.run] = f"It was not sent, because {REASONS_IN_WORDS.get(reason, reason)}"
    return refusals


def queue(outgoing: Sequence[Outgoing]) -> Iterator[tuple[Outgoing, tuple[UUID, ...] | Refusal]]:
    """Store the jobs, and yield each run's job ids, or the refusal that it met. It may leave some for another batch."""
    groups = defaultdict(list)
    for each in outgoing:
        groups[each.caller.test, str(each.caller.key_id)].append(each)
    for _, group in sorted(groups.items()):
        stored = try_to_queue(group)
        if not isinstance(stored, Refusal):
            yield from zip(group, stored, strict=True)
            continue
        # Such as a quota with room for only some. Channels take their locks in one order, so this keeps to one.
        spent = stored if len(group) == 1 else None
        for each in group:
            if each.requests[0].channel == group[0].requests[0].channel:
                alone = spent or try_to_queue([each])
                spent = alone if isinstance(alone, Forbidden) else None  # The rest would find no room either.
                yield each, alone if isinstance(alone, Refusal) else alone[0]


def try_to_queue(group: Sequence[Outgoing]) -> list[tuple[UUID, ...]] | Refusal:
    try:
        receipts = iter(enqueue(group[0].caller, [request for each in group for request in each.requests]))
    except Exception as error:
        return as_refusal(error, group[0].view.run)
    return [tuple(next(receipts).job_id for _ in each.requests) for each in group]
