"""A tenant's workflows. Each is checked when it is saved, and its earlier versions stay for the runs that use them."""

import json
from collections.abc import Collection, Iterable, Sequence

from django.db import transaction
from django.db.models import Max, QuerySet
from django.utils import timezone

from content.composing import schemas_with_parts
from content.library import template_called
from content.models import Template
from content.subscribers import SUBSCRIBER
from jobs.channels import CHANNELS, Caller
from notifykit.core.api.fields import BatchField, Fields, Schema, SingleLineField, validated
from notifykit.core.api.parsing import BatchItem
from notifykit.core.db.sql import load
from notifykit.core.errors import Conflict, Invalid, NotFound, Outdated, Problem, Refusal, TooLarge
from providers.routing import PINNING_FIELDS, Routes
from recipients.audience import check_marketing
from recipients.keys import KEY, KeyField
from recipients.models import Topic
from recipients.topics import topic_called
from tenants.lifecycle import lock_tenant
from tenants.models import Tenant
from webhooks.catalogue import check_event_type
from workflows.conditions import check_condition
from workflows.models import RunQueue, Workflow
from workflows.outcomes import READ_EVENTS
from workflows.paths import ACTOR, DATA, Path, check_path, paths_needed
from workflows.steps import (
    CHANNEL_STEPS,
    DIGEST,
    EVENT,
    MAX_STEPS,
    SCHEMAS,
    SENDING_STEPS,
    WAIT,
    as_stored,
    without_type,
)

MAX_WORKFLOWS = 1000
MAX_DEFINITION_BYTES = 64 * 1024


class WorkflowFields(Schema):
    description = SingleLineField(max_length=500, required=False, allow_blank=True)
    topic = KeyField(required=False, help_text="Of every message, unless its step names another.")
    steps = BatchField(
        SCHEMAS,
        allow_empty=False,
        max_length=MAX_STEPS,
        error_messages={
            "empty": "must not be empty",
            "not_a_list": "must be a list",
            "max_length": f"must have at most {MAX_STEPS} steps",
        },
    )


class NameFields(Schema):
    name = KeyField()


class References:
    """Looks up what a workflow names, and raises `Invalid` if it is missing. A subclass can add unsaved changes."""

    def __init__(self, tenant: Tenant) -> None:
        self.tenant = tenant

    def topic(self, key: str) -> Topic:
        return topic_called(self.tenant, key)

    def template(self, name: str) -> Template:
        return template_called(self.tenant, name)

    def paths_needed(self, name: str, channel: str) -> Iterable[Path]:
        """Return the paths that a template cannot do without on a channel."""
        template = self.template(name)
        if not (channel in template.channels or (template.has_email and channel not in schemas_with_parts())):
            raise Invalid(f"{name} has no {channel} part", field="template", code="no_template")
        return paths_needed(template, channel)

    def check_event_type(self, name: str) -> None:
        check_event_type(self.tenant, name)


def workflows_of(tenant: Tenant) -> QuerySet[Workflow]:
    return Workflow.objects.filter(tenant=tenant, retired_at=None).order_by("name")


def find_workflow(tenant: Tenant, name: str) -> Workflow:
    # In SQL, because every trigger asks.
    sql = "SELECT * FROM workflows_workflow WHERE tenant_id = %s AND name = %s AND retired_at IS NULL"
    if KEY.fullmatch(name) and (found := load(Workflow, sql, tenant.id, name)):
        return found[0]
    raise no_workflow(name)


def known_name(tenant: Tenant, name: str) -> str:
    """Return the name, or raise `NotFound` if the tenant has never had this workflow. A deleted one's runs go on."""
    if not (KEY.fullmatch(name) and Workflow.objects.filter(tenant=tenant, name=name).exists()):
        raise no_workflow(name)
    return name


def no_workflow(name: str) -> NotFound:
    message = f"There is no workflow called {name}" if KEY.fullmatch(name) else "There is no such workflow"
    return NotFound(message, code="no_workflow")


@transaction.atomic
def save_workflow(tenant: Tenant, name: str, body: object, *, replacing: int | None = None) -> Workflow:
    """Check a workflow, given as the API takes it, and make it the current version.

    With `replacing`, raise `Outdated` unless that is still the current version's number, or 0 if there is none.
    """
    name = validated(NameFields, {"name": name})["name"]
    lock_tenant(tenant)
    new = checked_workflow(References(tenant), name, body)
    old = workflows_of(tenant).filter(name=name).first()
    if old and (old.description, old.topic, old.steps) == (new.description, new.topic, new.steps):
        return old
    if replacing not in (None, old.version if old else 0):
        raise Outdated("This workflow was changed or deleted after you opened it, so nothing was saved")
    if old is None and workflows_of(tenant).count() >= MAX_WORKFLOWS:
        raise Conflict(f"A tenant can have at most {MAX_WORKFLOWS:,} workflows", code="limit_reached")
    store_workflows(tenant, [new])
    return new


def checked_workflow(references: References, name: str, body: object) -> Workflow:
    """Return an unsaved workflow, or raise `Invalid`."""
    fields = validated(WorkflowFields, body)
    description, topic = fields.get("description", ""), fields.get("topic", "")
    if topic:
        references.topic(topic)
    steps = checked_steps(references, fields["steps"], topic)
    return Workflow(tenant=references.tenant, name=name, description=description, topic=topic, steps=steps)


def store_workflows(tenant: Tenant, workflows: Sequence[Workflow]) -> None:
    """Make checked workflows the current versions. Call it with the tenant locked."""
    names = [workflow.name for workflow in workflows]
    earlier = Workflow.objects.filter(tenant=tenant, name__in=names)
    last_versions = dict(earlier.values_list("name").annotate(last=Max("version")))
    for workflow in workflows:
        workflow.version = last_versions.get(workflow.name, 0) + 1
    retire_workflows(tenant, names)
    Workflow.objects.bulk_create(workflows)
    RunQueue.objects.get_or_create(tenant=tenant)


def retire_workflows(tenant: Tenant, names: Collection[str]) -> None:
    workflows_of(tenant).filter(name__in=names).update(retired_at=timezone.now())


@transaction.atomic
def delete_workflow(tenant: Tenant, name: str, *, version: int | None = None) -> None:
    """Stop a workflow from being triggered. With `version`, raise `Outdated` unless that is still the current one."""
    lock_tenant(tenant)
    workflow = find_workflow(tenant, name)
    if version not in (None, workflow.version):
        raise Outdated("This workflow was changed after you opened it, so it was not deleted")
    retire_workflows(tenant, [name])


def checked_steps(references: References, given: Sequence[object], topic: str) -> list[Fields]:
    """Return the steps as they are stored, or raise `Invalid` with each bad step's problem, under `steps.<index>`."""
    steps: list[Fields] = []
    problems: list[Problem] = []
    code, size = "", 0
    for index, raw in enumerate(given):
        item = raw.read() if isinstance(raw, BatchItem) else raw
        try:
            step = read_step(item)
            if (size := size + len(json.dumps(step))) > MAX_DEFINITION_BYTES:
                raise TooLarge(f"are larger than {MAX_DEFINITION_BYTES // 1024} KB in all", field="steps")
            check_references(references, step, steps, topic)
        except Invalid as refusal:
            code = code or refusal.code
            problems += [problem.under(f"steps.{index}") for problem in refusal.problems]
            # Later steps may still name it, and should not be blamed for that.
            step = {"id": str(item.get("id")), "type": str(item.get("type")).lower()} if isinstance(item, dict) else {}
        steps += [step] if step else []
    if problems:
        raise Invalid.of(problems, code=code)
    return steps


def read_step(item: object) -> Fields:
    if not isinstance(item, dict):
        raise Invalid("must be an object")
    kind = item.get("type")
    if not isinstance(kind, str) or (kind := kind[:100].lower()) not in SCHEMAS:
        named = f"{kind} is not a type of step. It " if isinstance(kind, str) and kind.isascii() else ""
        raise Invalid(f"{named}must be one of {', '.join(SCHEMAS)}", field="type")
    fields = validated(SCHEMAS[kind], without_type(item))
    if kind in CHANNEL_STEPS:  # Its options become objects, such as mailboxes, so they are stored as they were given.
        plain = {
            name: value for name, value in fields.items() if name in ("id", "if", "template", "topic", *PINNING_FIELDS)
        }
        fields = {name: value for name, value in item.items() if value is not None} | plain
    return as_stored(fields | {"type": kind})


def check_references(references: References, step: Fields, earlier: Sequence[Fields], topic: str) -> None:
    """Raise `Invalid` if a step names a template, topic, event type, step or path that does not exist."""
    if any(other["id"] == step["id"] for other in earlier):
        raise Invalid(f"an earlier step is also called {step['id']}", field="id")
    if "if" in step:
        check_condition(step["if"], earlier)
    if "key" in step:
        check_path(step["key"].split("."), earlier, field="key", roots=(DATA, ACTOR, SUBSCRIBER))
    if "until" in step:
        check_path(step["until"].split("."), earlier, field="until", roots=(DATA,))
    if step["type"] in CHANNEL_STEPS:
        for path in references.paths_needed(step["template"], step["type"]):
            if path[0] != DIGEST:  # With no digest step before it, a template gets a digest of one.
                check_path(path, earlier, field="template")
        tenant = references.tenant
        Routes(tenant.id, step["type"]).choose(Caller(tenant, test=True), step)  # A provider may be added later.
        if key := step.get("topic", topic):
            check_marketing(references.topic(key), step)
    elif step["type"] == EVENT:
        try:
            references.check_event_type(step["eventType"])
        except Refusal as refusal:
            raise Invalid(refusal.problems[0].message, field="eventType", code=refusal.code) from None
    elif step["type"] == WAIT:
        check_awaited(step, earlier)


def check_awaited(wait: Fields, earlier: Sequence[Fields]) -> None:
    name = wait["step"]
    if (kind := next((step["type"] for step in earlier if step["id"] == name), None)) is None:
        raise Invalid(f"there is no earlier step called {name}", field="step", code="no_step")
    if kind in SCHEMAS and kind not in SENDING_STEPS:
        raise Invalid(f"{name} is a {kind} step, which sends nothing to wait for", field="step", code="no_step")
    if wait["for"] == "read" and kind in SENDING_STEPS and not can_be_read(kind):
        raise Invalid(f"{name} is a step of type {kind}, and nothing reports that those are read", field="for")


def can_be_read(kind: str) -> bool:
    return kind in CHANNEL_STEPS and not READ_EVENTS.isdisjoint(CHANNELS[kind].event_types)
