"""Checks a set of changes against the configuration that they would leave. It writes nothing and takes no lock."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Min

from configuration.kinds import EVENT_TYPES, KINDS, LAYOUTS, TEMPLATES, TOPICS, WORKFLOWS, Kind, revision_of
from content.models import Layout, Template, Version
from content.rendering import check_part, cost_of_parsing
from notifykit.core.api.fields import Fields
from notifykit.core.errors import Invalid, Outdated, Problem, TooLarge
from recipients.models import Topic
from tenants.models import Tenant
from webhooks.catalogue import UNKNOWN_TYPE
from workflows.library import References, check_references
from workflows.models import Run, Workflow
from workflows.paths import Path

MAX_CHANGES = 500  # They are written in one transaction, which on SQLite holds up every other writer.
MAX_WORK = 20_000_000  # In the steps of `notifykit.core.budget`.
WORK_PER_WORKFLOW_STEP = 1000
CREATE, UPDATE, DELETE, KEEP = ACTIONS = "create", "update", "delete", "keep"


class OverBudget(TooLarge):
    code = "over_budget"


@dataclass
class Change:
    """One entry of a request. The plan fills in the fields after `delete`."""

    kind: Kind
    field: str  # Where it is in the request, such as `templates.3`.
    name: str
    expected: str | None
    body: object
    delete: bool

    action: str = KEEP
    revision: str = ""  # What it is once the change is made.
    row: Any = None
    is_invalid: bool = False


class Plan(References):
    """Answers a workflow's look-ups as if the changes that it has checked so far were saved."""

    def __init__(self, tenant: Tenant) -> None:
        super().__init__(tenant)
        self.changes: dict[tuple[Kind, str], Change] = {}
        self.problems: list[Problem] = []
        self.paths: dict[tuple[str, str], list[Path]] = {}
        self.work = 0

    def spend(self, steps: int) -> None:
        self.work += steps
        if self.work > MAX_WORK:
            raise OverBudget("These changes take too much work to check at once. Make them in several parts")

    def spend_on_parsing(self, version: Version) -> None:
        self.spend(sum(map(cost_of_parsing, version.parts_by_locale.values())))

    def planned(self, kind: Kind, name: str, field: str) -> Change | None:
        """Return the change to an item that `field` names, or raise `Invalid` if that deletes it."""
        change = self.changes.get((kind, name))
        if change and change.delete:
            raise Invalid(f"the {kind.noun} {name} would be deleted", field=field)
        return change

    def layout_of(self, template: Template) -> Layout | None:
        if change := self.planned(LAYOUTS, template.layout_name, "layout"):
            return None if change.is_invalid else change.row
        return template.find_layout()

    def topic(self, key: str) -> Topic:
        if change := self.planned(TOPICS, key, "topic"):
            return change.row or Topic(key=key)
        return super().topic(key)

    def template(self, name: str) -> Template:
        change = self.planned(TEMPLATES, name, "template")
        template = change.row if change else super().template(name)
        template.layout = self.layout_of(template)
        self.spend_on_parsing(template)
        if template.layout:
            self.spend_on_parsing(template.layout)
        return template

    def paths_needed(self, name: str, channel: str) -> Iterable[Path]:
        if (change := self.changes.get((TEMPLATES, name))) and change.is_invalid:
            return ()  # Its own problem is reported, and the workflow should not be blamed for it.
        if (name, channel) not in self.paths:
            self.paths[name, channel] = list(dict.fromkeys(super().paths_needed(name, channel)))
        return self.paths[name, channel]

    @cached_property
    def allowed_event_types(self) -> set[str]:
        """The catalogue of a strict tenant. Empty means that any type is allowed."""
        if not Tenant.objects.filter(id=self.tenant.id, strict_event_types=True).exists():
            return set()
        deleted = {name: change.delete for (kind, name), change in self.changes.items() if kind is EVENT_TYPES}
        names = {*EVENT_TYPES.rows(self.tenant).values_list("name", flat=True), *deleted}
        return {name for name in names if not deleted.get(name)}

    def check_event_type(self, name: str) -> None:
        if self.allowed_event_types and name not in self.allowed_event_types:
            raise Invalid(f"{name} would not be in the catalogue of event types", code=UNKNOWN_TYPE)

    @contextmanager
    def noting_problems(self, change: Change, field: str) -> Iterator[None]:
        try:
            yield
        except OverBudget:
            raise
        except (Invalid, TooLarge) as refusal:
            change.is_invalid = True
            self.problems += [problem.under(f"{change.field}.{field}") for problem in refusal.problems]


def check_changes(tenant: Tenant, changes: Sequence[Change]) -> None:
    """Fill in each change, or raise `Invalid` with the problems of them all, or `Outdated`."""
    plan = Plan(tenant)
    for kind in KINDS:
        of_kind = [change for change in changes if change.kind is kind]
        compare_revisions(tenant, kind, of_kind)
        for change in of_kind:
            check_change(plan, change)
        if kind.rows(tenant).count() + sum(change.action == CREATE for change in of_kind) > kind.limit:
            plan.problems.append(Problem(kind.field, f"a tenant can have at most {kind.limit:,}. Delete some first"))
    if sum(change.action != KEEP for change in changes) > MAX_CHANGES:
        raise TooLarge(f"At most {MAX_CHANGES} items can change at once. Make these changes in several parts")
    plan.problems += [*layouts_in_use(plan), *broken_workflows(plan)]
    if plan.problems:
        raise Invalid.of(dict.fromkeys(plan.problems))


def compare_revisions(tenant: Tenant, kind: Kind, changes: Sequence[Change]) -> None:
    """Give each change its item's current revision, and raise `Outdated` if it expected another."""
    rows = kind.rows(tenant).filter(**{f"{kind.name_column}__in": [change.name for change in changes]})
    current = {kind.name_of(row): revision_of(kind.definition_of(row)) for row in rows.iterator(chunk_size=10)}
    for change in changes:
        change.revision = current.get(change.name, "")
    if outdated := [change for change in changes if change.expected not in (None, change.revision)]:
        raise Outdated.of(Problem(change.field, "has changed since it was read") for change in outdated)


def check_change(plan: Plan, change: Change) -> None:
    kind, old_revision = change.kind, change.revision
    if change.delete:
        change.action, change.revision = DELETE if old_revision else KEEP, ""
    elif change.body is not None:
        check_definition(plan, change)
        if not change.is_invalid:
            change.revision = revision_of(kind.definition_of(change.row))
        if change.revision != old_revision:
            change.action = UPDATE if old_revision else CREATE
    if change.action != KEEP or change.is_invalid:
        plan.changes[kind, change.name] = change


def check_definition(plan: Plan, change: Change) -> None:
    try:
        if change.name != change.name.strip():
            raise Invalid("must not start or end with a blank", field="name")
        change.kind.check_name(change.name)
    except Invalid as refusal:
        plan.problems.append(Problem(f"{change.field}.name", refusal.problems[0].message))
    if change.kind is WORKFLOWS and isinstance(change.body, dict) and isinstance(change.body.get("steps"), list):
        plan.spend(len(change.body["steps"]) * WORK_PER_WORKFLOW_STEP)
    with plan.noting_problems(change, "definition"):
        change.row = change.kind.build(plan, change.name, change.body)
    if isinstance(change.row, Version):
        plan.spend_on_parsing(change.row)
        for locale, parts in change.row.parts_by_locale.items():
            for part, source in parts.items():
                with plan.noting_problems(change, "definition"):
                    check_part(change.row, locale, part, source)
    if isinstance(change.row, Template):
        with plan.noting_problems(change, "definition"):
            plan.layout_of(change.row)


def layouts_in_use(plan: Plan) -> Iterator[Problem]:
    """Yield a problem for each template that stays as it is, and whose layout would be deleted."""
    for name, layout_name in TEMPLATES.rows(plan.tenant).values_list("name", "layout_name"):
        change = plan.changes.get((LAYOUTS, layout_name))
        if change and change.delete and (TEMPLATES, name) not in plan.changes:
            yield Problem(change.field, f"cannot be deleted while the template {name} uses it")


def broken_workflows(plan: Plan) -> Iterator[Problem]:
    """Yield a problem for each saved step that works now and would not after the changes."""
    if all(kind is WORKFLOWS for kind, _ in plan.changes):
        return
    before = Plan(plan.tenant)
    layouts = dict(TEMPLATES.rows(plan.tenant).values_list("name", "layout_name"))
    for workflow, position, label in workflows_in_use(plan):
        for index, step in enumerate(workflow.steps[position:], position):
            causes = changes_reaching(plan, step, workflow.topic, layouts.get(step.get("template"), ""))
            if causes and (problem := problem_of(plan, workflow, index)) and not problem_of(before, workflow, index):
                field = causes.get(problem.field) or next(iter(causes.values()))
                yield Problem(field, f"would break step {step['id']} of {label}: {problem.message}")


def changes_reaching(plan: Plan, step: Fields, topic: str, layout: str) -> dict[str, str]:
    """Return where the request changes what a step names, by the step's field."""
    named = [
        ("template", LAYOUTS, layout),
        ("template", TEMPLATES, step.get("template", "")),
        ("topic", TOPICS, step.get("topic", topic)),
        ("eventType", EVENT_TYPES, step.get("eventType", "")),
    ]
    # The first type in a strict tenant's catalogue rules out all others.
    causes = {"eventType": EVENT_TYPES.field} if "eventType" in step and plan.allowed_event_types else {}
    return causes | {
        field: plan.changes[kind, name].field for field, kind, name in named if (kind, name) in plan.changes
    }


def workflows_in_use(plan: Plan) -> Iterator[tuple[Workflow, int, str]]:
    """Yield the workflows that stay as they are, and the other versions that live runs are still in.

    Each comes with the first step that can still run, and with how a message refers to it.
    """
    runs = Run.objects.filter(tenant=plan.tenant, test=False, status=Run.Status.WAITING)
    positions = dict(runs.values_list("workflow_id").annotate(first=Min("position")).order_by())
    for workflow in WORKFLOWS.rows(plan.tenant).iterator(chunk_size=10):
        if (WORKFLOWS, workflow.name) not in plan.changes:
            positions.pop(workflow.id, None)
            yield workflow, 0, f"the workflow {workflow.name}"
    for workflow in Workflow.objects.filter(id__in=positions).order_by("name", "version").iterator(chunk_size=10):
        yield workflow, positions[workflow.id], f"the workflow {workflow.name}, in runs that are still waiting"


def problem_of(plan: Plan, workflow: Workflow, index: int) -> Problem | None:
    plan.spend(WORK_PER_WORKFLOW_STEP)
    steps: list[Fields] = workflow.steps
    try:
        check_references(plan, steps[index], steps[:index], workflow.topic)
    except Invalid as refusal:
        return refusal.problems[0]
    return None
