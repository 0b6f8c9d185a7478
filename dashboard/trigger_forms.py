"""Finds what a workflow reads of a trigger's `data` and `actor`, for a test run's form and for an example request."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django import forms
from django.conf import settings
from django.utils import timezone

from content.library import current_templates
from content.models import Template
from content.samples import SAMPLE_SUBSCRIBER, Names, leaves_of, nested, paths_in, paths_in_part, sources_of, split
from dashboard.forms import exact_input
from dashboard.json_text import indented, parse_json
from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import RawJson
from notifykit.core.errors import Invalid, Problem
from recipients.subscribers.data import write_data
from recipients.subscribers.search import subscriber_or_none
from tenants.models import Tenant
from workflows.conditions import parse_condition
from workflows.models import Workflow
from workflows.paths import ACTOR, DATA
from workflows.steps import DIGEST
from workflows.triggers import MAX_DATA_BYTES

MAX_INPUTS = 200
KINDS = {"text": "Text", "number": "Number", "boolean": "True or false", "json": "JSON"}
JSON_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d{1,100})?", re.ASCII)
MADE_UP = {name: SAMPLE_SUBSCRIBER[name] for name in ("name", "email", "phone")} | {"id": "made-up-subscriber"}
REQUEST = """\
curl {url} \\
  -H "X-API-Key: $NOTIFYKIT_API_KEY" \\
  -H "Content-Type: application/json" \\
  -d {body}"""


@dataclass(frozen=True)
class Input:
    """A value that a workflow reads, such as `data.lines.0.price`, with a sample that suits what is done with it."""

    names: Names
    sample: object

    @property
    def label(self) -> str:
        return ".".join(map(str, self.names))

    @property
    def kind(self) -> str:
        return "text" if isinstance(self.sample, str) else "boolean" if isinstance(self.sample, bool) else "number"


def templates_of(workflow: Workflow) -> dict[str, Template]:
    """Return the templates that a workflow's steps name, unless they have been deleted."""
    names = {step["template"] for step in workflow.steps if "template" in step}
    return {template.name: template for template in current_templates(workflow.tenant).filter(name__in=names)}


def inputs_of(workflow: Workflow, templates: Mapping[str, Template]) -> list[Input]:
    """Return what its steps and their templates read."""
    given = []
    for read, sample in paths_read(workflow, templates):
        names = read[3:] if read[:2] == (DIGEST, "items") else read  # An item is a trigger's data and actor.
        if len(names) > 1 and names[0] in (DATA, ACTOR) and isinstance(names[1], str):
            given.append((names, sample))
    inputs = [Input(names, sample) for names, sample in leaves_of(given).items()]
    return sorted(inputs, key=lambda each: (each.names[0] != DATA, str(each.names)))[:MAX_INPUTS]


def paths_read(workflow: Workflow, templates: Mapping[str, Template]) -> Iterator[tuple[Names, object]]:
    """Yield each path, with a value that suits it, or None if any text does."""
    tomorrow = (timezone.now() + timedelta(days=1)).isoformat(timespec="seconds")
    for step in workflow.steps:
        if "until" in step:
            yield split(step["until"]), tomorrow
        if "key" in step:
            yield split(step["key"]), None
        if "if" in step:
            yield from paths_in(parse_condition(step["if"]))
    used = {step["type"] for step in workflow.steps}
    for template in templates.values():
        for part, source in sources_of(template):
            if (part.rpartition(".")[0] or "email") in used:
                yield from paths_in_part(part, source)


def example_request(workflow: Workflow, inputs: Sequence[Input]) -> str:
    body = indented(
        write_data({"to": [SAMPLE_SUBSCRIBER["id"]]} | nested((each.names, each.sample) for each in inputs))
    )
    url = f"{settings.PUBLIC_URL}/api/v1/workflows/{workflow.name}/trigger"
    return REQUEST.format(url=url, body=shlex.quote(body))


def value_of(text: str, kind: str, field: str) -> object:
    if kind == "number":
        if not JSON_NUMBER.fullmatch(text.strip()):
            raise Invalid("must be a number, such as 7 or 10.50", field=field)
        return RawJson(text.strip())
    if kind == "boolean":
        if text.strip().lower() not in ("true", "false"):
            raise Invalid("must be true or false", field=field)
        return text.strip().lower() == "true"
    if kind == "json":
        return parse_json(text, field=field, max_bytes=MAX_DATA_BYTES, expected="a JSON object or array")
    return text


class TestRunForm(forms.Form):
    """Has a field for each input, named by its path, and a menu that says what kind of value it is."""

    to = forms.CharField(
        label="Subscriber's id",
        required=False,
        widget=exact_input(list="subscribers"),
        help_text=f"Left empty, it is for {MADE_UP['name']}, who is made up and has an email address and a phone.",
    )

    def __init__(self, data: Any, inputs: Sequence[Input], *, initial: Fields) -> None:
        super().__init__(data, initial=initial)
        self.inputs = inputs
        for each in inputs:
            sample = each.sample if isinstance(each.sample, str) else json.dumps(each.sample)
            self.fields[each.label] = forms.CharField(label=each.label, initial=sample, required=False, strip=False)
            menu = forms.Select({"aria-label": f"Kind of {each.label}"})
            self.fields[f"kind:{each.label}"] = forms.ChoiceField(
                choices=list(KINDS.items()), initial=each.kind, required=False, widget=menu
            )

    def rows(self) -> list[tuple[forms.BoundField, forms.BoundField]]:
        return [(self[each.label], self[f"kind:{each.label}"]) for each in self.inputs]

    def body(self, tenant: Tenant) -> Fields:
        """Return a valid form's trigger, as the API takes it, or raise `Invalid`. An empty field is left out."""
        values, problems, to = [], [], self.cleaned_data["to"]
        if to and subscriber_or_none(tenant, to) is None:
            problems.append(Problem("to", "There is no subscriber with this id."))
        for each in self.inputs:
            if text := self.cleaned_data[each.label]:
                try:
                    values.append((each.names, value_of(text, self.cleaned_data[f"kind:{each.label}"], each.label)))
                except Invalid as refusal:
                    problems += refusal.problems
        if problems:
            raise Invalid.of(problems)
        return {"to": [to or MADE_UP]} | {name: RawJson(write_data(value)) for name, value in nested(values).items()}
