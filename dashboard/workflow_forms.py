"""The workflow editor's form. The page carries the whole draft, so adding or moving a step stores nothing."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from django import forms
from django.http import QueryDict

from content.api import LARGE_FIELDS
from content.library import current_templates
from dashboard.channels import channels_of
from dashboard.flows import USUAL_CONDITION, type_label, usual_condition
from dashboard.forms import exact_input, refusals_on
from dashboard.step_forms import Choices, Draft, StepForm, field_names, menu, values_of
from notifykit.core.api.fields import Fields
from notifykit.core.errors import Invalid, Problem
from recipients.topics import topics_of
from tenants.models import Tenant
from workflows.models import Workflow
from workflows.starters import free_name
from workflows.steps import (
    CHANNEL_STEPS,
    DELAY,
    DIGEST,
    MAX_STEPS,
    SCHEMAS,
    SENDING_STEPS,
    STEP_ID,
    THROTTLE,
    WAIT,
    as_given,
)

UNREADABLE = "This form cannot be read, so nothing was done"
NUMBER = re.compile(r"\d{1,9}", re.ASCII)
STEP_PROBLEM = re.compile(r"steps\.(\d+)\.?(.*)")
NEW_STEPS: dict[str, Fields] = {
    DELAY: {"seconds": 3600},
    DIGEST: {"seconds": 600},
    THROTTLE: {"count": 1, "seconds": 3600},
    WAIT: {"for": "delivered", "seconds": 300},
}


def number_in(text: str) -> int:
    if not NUMBER.fullmatch(text):
        raise Invalid(UNREADABLE)
    return int(text)


def choices_of(tenant: Tenant) -> Choices:
    templates = [(each.name, channels_of(each)) for each in current_templates(tenant).defer(*LARGE_FIELDS)]
    by_channel = {kind: [name for name, channels in templates if kind in channels] for kind in CHANNEL_STEPS}
    return Choices(by_channel, dict(topics_of(tenant).values_list("key", "name")))


def posted_drafts(data: QueryDict, stored: Sequence[Fields]) -> list[Draft]:
    """Return the steps that a page sent, in its order. Those that it was opened with are numbered by their index."""
    numbers = [number_in(text) for text in data.get("order", "").split(maxsplit=MAX_STEPS)]
    if len(numbers) > MAX_STEPS or len(set(numbers)) < len(numbers):
        raise Invalid(UNREADABLE)
    drafts = []
    for number in numbers:
        prefix = f"step-{number}-"
        step = stored[number] if number < len(stored) else {"type": data.get(f"{prefix}type")}
        if step["type"] not in SCHEMAS:
            raise Invalid(UNREADABLE)
        values: Fields = {name: data.get(prefix + name, "") for name in field_names(step)}
        if "days" in values:
            values["days"] = data.getlist(f"{prefix}days")
        drafts.append(Draft(number, step, values, data.get(f"{prefix}known-as", "")))
    return following_renames(drafts)


def following_renames(drafts: list[Draft]) -> list[Draft]:
    """Return the drafts with each renamed step's new id in the menus that chose it, once every id is usable."""
    renamed = {draft.known_as: draft.values["id"].strip() for draft in drafts}
    if len(set(renamed.values())) < len(drafts) or not all(map(STEP_ID.fullmatch, renamed.values())):
        return drafts
    for draft in drafts:
        if usual := USUAL_CONDITION.fullmatch(draft.values["when"]):
            step_id, fact, value = map(str, usual.groups())
            draft.values["when"] = usual_condition(renamed.get(step_id, step_id), fact, value)
        if draft.values.get("step") in renamed:
            draft.values["step"] = renamed[draft.values["step"]]
    return [replace(draft, known_as=renamed[draft.known_as]) for draft in drafts]


class WorkflowForm(forms.Form):
    """Edits the version `opened`, or a new workflow. `replacing` is the version that a save may replace."""

    name = forms.CharField(
        required=False, widget=exact_input("new-comment"), help_text="What your code calls it. It cannot be changed."
    )
    description = forms.CharField(required=False)
    topic = forms.CharField(required=False, help_text="People can turn a topic off. A step can name another.")

    def __init__(self, tenant: Tenant, data: QueryDict | None, opened: Workflow | None = None) -> None:
        stored = [as_given(step) for step in opened.steps] if opened else []
        self.opened, self.stored_count, self.choices = opened, len(stored), choices_of(tenant)
        if data is None:
            values = {"description": opened.description, "topic": opened.topic} if opened else {}
            self.replacing = opened.version if opened else 0
            self.drafts = [Draft(number, step, values_of(step), step["id"]) for number, step in enumerate(stored)]
        else:
            values = {name: data.get(name, "") for name in self.base_fields}
            self.replacing = number_in(data.get("replacing", "")) if opened else 0
            self.drafts = posted_drafts(data, stored)
        super().__init__(values)
        if opened:
            del self.fields["name"]
        topic = values.get("topic", "")
        self.fields["topic"].widget = menu({"": "None", **self.choices.topics}, topic, f"{topic} (deleted)")
        self.open_steps = set(data.getlist("open")) if data else set()
        self.focus = self.news = ""
        self.steps = self.step_forms()

    def step_forms(self) -> list[StepForm]:
        return [StepForm(draft, self.drafts[:index], self.choices) for index, draft in enumerate(self.drafts)]

    @property
    def order(self) -> str:
        return " ".join(str(draft.number) for draft in self.drafts)

    @property
    def new_types(self) -> list[tuple[str, str]]:
        return [(kind, type_label(kind)) for kind in SCHEMAS] if len(self.drafts) < MAX_STEPS else []

    @property
    def bad_steps(self) -> list[StepForm]:
        return [step for step in self.steps if step.errors]

    def is_valid(self) -> bool:
        return super().is_valid() and not self.bad_steps

    def rearrange(self, command: str) -> None:
        """Do what one of the editor's buttons says: `add <index> <type>`, or `up`, `down` or `remove` with an index."""
        match command.split():
            case ["add", index, kind] if kind in SCHEMAS and self.new_types:
                self.add(number_in(index), kind)
            case ["up" | "down" as direction, index] if number_in(index) < len(self.drafts):
                self.move(int(index), direction)
            case ["remove", index] if number_in(index) < len(self.drafts):
                self.remove(int(index))
            case ["reload"]:
                self.news = "The lists are up to date."
            case _:
                raise Invalid(UNREADABLE)
        self.steps = self.step_forms()

    def add(self, index: int, kind: str) -> None:
        step = {"type": kind, "id": self.free_id(kind), **NEW_STEPS.get(kind, {})}
        if kind == WAIT and (senders := [each for each in self.drafts[:index] if each.type in SENDING_STEPS]):
            step["step"] = senders[-1].known_as
        number = max([self.stored_count, *(draft.number + 1 for draft in self.drafts)])
        self.drafts.insert(index, Draft(number, {"type": kind}, values_of(step), step["id"]))
        self.open_steps.add(f"step-{number}")
        self.focus, self.news = f"step-{number}", f"Added {step['id']}."

    def free_id(self, kind: str) -> str:
        taken = {name for draft in self.drafts for name in (draft.known_as, draft.values["id"].strip())}
        return free_name(kind, taken)

    def move(self, index: int, direction: str) -> None:
        draft, last = self.drafts[index], len(self.drafts) - 1
        target = max(index - 1, 0) if direction == "up" else min(index + 1, last)
        self.drafts.insert(target, self.drafts.pop(index))
        # At either end the button that was pressed is disabled, and cannot keep the focus.
        self.focus = f"step-{draft.number}" if target in (0, last) else f"step-{draft.number}-{direction}"
        self.news = f"{draft.known_as} is now step {target + 1} of {last + 1}."

    def remove(self, index: int) -> None:
        removed = self.drafts.pop(index)
        self.focus = f"step-{self.drafts[index].number}" if index < len(self.drafts) else "add"
        self.news = f"Removed {removed.known_as}."

    def body(self) -> Fields:
        """Return a valid form's workflow, as the API takes it."""
        fields = {name: self.cleaned_data[name] for name in ("description", "topic") if self.cleaned_data[name]}
        return fields | {"steps": [draft.step() for draft in self.drafts]}

    @contextmanager
    def refusals(self) -> Iterator[None]:
        """Do what `refusals_on` does, but show a step's problems in that step's form."""
        with refusals_on(self):
            try:
                yield
            except Invalid as refusal:
                others = []
                for problem in refusal.problems:
                    if found := STEP_PROBLEM.fullmatch(problem.field):
                        self.steps[int(found[1])].add_problem(Problem(found[2], problem.message))
                    else:
                        others.append(
                            problem if self.drafts or problem.field != "steps" else Problem("", "Add a step.")
                        )
                raise Invalid.of(others) from None
