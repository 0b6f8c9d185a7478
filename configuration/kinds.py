"""The kinds of item in a configuration, each in terms of the functions that its own API calls use."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db.models import QuerySet

from content import library
from content.api import LayoutFields, TemplateFields, checked_name
from content.models import Layout, Template, Version
from notifykit.core.api.envelope import to_json
from notifykit.core.api.fields import Fields, Schema, validated
from notifykit.core.api.parsing import RawJson
from recipients import topics
from recipients.api.topics import checked_key
from recipients.models import Topic
from tenants.models import Tenant
from webhooks import catalogue
from webhooks.catalogue_api import EventTypeFields
from webhooks.models import EventType
from workflows import library as workflows
from workflows.models import Workflow
from workflows.steps import as_given


@dataclass(frozen=True, eq=False)
class Kind:
    """A row of it is a model instance. Its definition is the body of the `PUT` that would make that row."""

    field: str  # In requests and replies.
    noun: str
    limit: int
    schema: type[Schema]
    rows: Callable[[Tenant], QuerySet[Any]]  # The current ones, by name.
    check_name: Callable[[str], object]
    build: Callable[[workflows.References, str, object], Any]
    definition_of: Callable[[Any], Fields]
    store: Callable[[Tenant, Sequence[Any]], object]  # This and `delete` check nothing, and need the tenant locked.
    delete: Callable[[Tenant, Collection[str]], object]
    name_column: str = "name"
    change_column: str = "id"  # It differs after every save.

    def name_of(self, row: Any) -> str:
        return str(getattr(row, self.name_column))


def revision_of(definition: Fields | None) -> str:
    """Return a digest of a definition, which is the same in every tenant. It is empty if there is none."""
    return "" if definition is None else hashlib.sha256(to_json(definition).encode()).hexdigest()[:32]


def tidied(fields: Fields) -> Fields:
    """Drop the empty fields, and sort the keys inside the others, which PostgreSQL keeps in an order of its own."""
    return {name: with_sorted_keys(value) for name, value in fields.items() if value not in ("", {}, None)}


def with_sorted_keys(value: object) -> object:
    if isinstance(value, Mapping):
        return {name: with_sorted_keys(value[name]) for name in sorted(value)}
    return list(map(with_sorted_keys, value)) if isinstance(value, list) else value


def build_layout(references: workflows.References, name: str, body: object) -> Layout:
    return Layout(tenant=references.tenant, name=name, **validated(LayoutFields, body))


def build_template(references: workflows.References, name: str, body: object) -> Template:
    return Template(tenant=references.tenant, name=name, **validated(TemplateFields, body))


def build_topic(references: workflows.References, key: str, body: object) -> Topic:
    return topics.build_topic(references.tenant, key, validated(topics.TopicFields, body))


def build_event_type(references: workflows.References, name: str, body: object) -> EventType:
    fields = validated(EventTypeFields, body)
    example = fields["example"].text if "example" in fields else ""
    return EventType(tenant=references.tenant, name=name, description=fields.get("description", ""), example=example)


def version_definition(version: Version) -> Fields:
    parts = {part: getattr(version, part) for part in version.PARTS}
    if isinstance(version, Template):
        parts |= {"layout": version.layout_name, **dict(sorted(version.channels.items()))}
    return tidied(parts | {"locales": version.locales})


def topic_definition(topic: Topic) -> Fields:
    choice = {"default": "on" if topic.on_by_default else "off", "required": topic.required}
    return tidied({"name": topic.name, "description": topic.description, **choice, "locales": topic.locales})


def event_type_definition(event_type: EventType) -> Fields:
    example = RawJson(event_type.example) if event_type.example else None
    return tidied({"description": event_type.description, "example": example})


def workflow_definition(workflow: Workflow) -> Fields:
    steps = [{name: with_sorted_keys(value) for name, value in as_given(step).items()} for step in workflow.steps]
    return tidied({"description": workflow.description, "topic": workflow.topic}) | {"steps": steps}


LAYOUTS = Kind(
    field="layouts",
    noun="layout",
    limit=library.MAX_NAMES,
    schema=LayoutFields,
    rows=partial(library.current, Layout),
    check_name=checked_name,
    build=build_layout,
    definition_of=version_definition,
    store=partial(library.store_versions, Layout),
    delete=partial(library.retire, Layout),
)
TEMPLATES = Kind(
    field="templates",
    noun="template",
    limit=library.MAX_NAMES,
    schema=TemplateFields,
    rows=library.current_templates,
    check_name=checked_name,
    build=build_template,
    definition_of=version_definition,
    store=partial(library.store_versions, Template),
    delete=partial(library.retire, Template),
)
TOPICS = Kind(
    field="topics",
    noun="topic",
    limit=topics.MAX_TOPICS,
    schema=topics.TopicFields,
    rows=topics.topics_of,
    check_name=checked_key,
    build=build_topic,
    definition_of=topic_definition,
    store=lambda _, rows: topics.store_topics(rows),
    delete=topics.retire_topics,
    name_column="key",
    change_column="updated_at",
)
EVENT_TYPES = Kind(
    field="eventTypes",
    noun="event type",
    limit=catalogue.MAX_TYPES,
    schema=EventTypeFields,
    rows=catalogue.catalogue_of,
    check_name=catalogue.check_name,
    build=build_event_type,
    definition_of=event_type_definition,
    store=lambda _, rows: catalogue.store_event_types(rows),
    delete=lambda tenant, names: catalogue.catalogue_of(tenant).filter(name__in=names).delete(),
    change_column="updated_at",
)
WORKFLOWS = Kind(
    field="workflows",
    noun="workflow",
    limit=workflows.MAX_WORKFLOWS,
    schema=workflows.WorkflowFields,
    rows=workflows.workflows_of,
    check_name=checked_key,
    build=workflows.checked_workflow,
    definition_of=workflow_definition,
    store=workflows.store_workflows,
    delete=workflows.retire_workflows,
)
KINDS = (LAYOUTS, TEMPLATES, TOPICS, EVENT_TYPES, WORKFLOWS)  # Each can name only those before it.
