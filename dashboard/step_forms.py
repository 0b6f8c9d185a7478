"""The form of one step in the workflow editor. It holds text, which `workflows.library` checks when it is saved."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from django import forms
from django.utils.text import capfirst

from dashboard.channels import channel_word
from dashboard.flows import (
    UNITS,
    USUAL_CONDITION,
    Outline,
    condition_in_words,
    in_largest_unit,
    outline_of,
    usual_condition,
)
from dashboard.forms import exact_input
from jobs.options import Priority, PriorityField
from notifykit.core.api.fields import Fields, built
from notifykit.core.errors import Problem
from workflows.library import can_be_read
from workflows.steps import (
    CHANNEL_STEPS,
    DAYS,
    DELAY,
    DIGEST,
    EVENT,
    MAX_WAIT_DAYS,
    SCHEMAS,
    SENDING_STEPS,
    THROTTLE,
    WAIT,
)

CUSTOM = "custom"
WHOLE_NUMBER = re.compile(r"\d{1,12}", re.ASCII)
BAD_DURATION = f"Give a whole number, for a time from 1 second to {MAX_WAIT_DAYS} days."

# The form's fields have the API's names, but for `when`, `way` and each duration's unit.
MAIN_FIELDS = {
    **dict.fromkeys(CHANNEL_STEPS, ("template",)),
    EVENT: ("eventType",),
    DELAY: ("way", "seconds", "at", "days", "until"),
    DIGEST: ("way", "seconds", "at", "days", "key"),
    THROTTLE: ("count", "seconds", "key"),
    WAIT: ("step", "for", "seconds", "cancelUnsent"),
}
OPTIONS = ("topic", "priority", "from", "expiresIn", "consumer", "maxItems", "firstAtOnce", "sensitive", "marketing")
DURATIONS, NUMBERS = ("seconds", "expiresIn"), ("count", "maxItems")
BOXES = ("firstAtOnce", "cancelUnsent", "sensitive", "marketing")
WAYS = {"seconds": "After a length of time", "at": "At a time of day", "until": "At a time in the trigger's data"}

LABELS = {
    "id": ("Step name", "Conditions, open digests and counts go by it."),
    "when": ("Take this step", ""),
    "if": ("Condition", "In Liquid. It can read data, actor, subscriber, steps and digest."),
    "template": ("Template", ""),
    "eventType": ("Event type", "The endpoints that subscribe to it get the run's subscriber, data and actor."),
    "way": ("It ends", ""),
    "seconds": ("How long", ""),
    "at": ("Time of day", "On the subscriber's clock, or in UTC if they have no time zone."),
    "days": ("Days", "With none ticked, every day."),
    "until": ("Path to the time", "The trigger gives an ISO 8601 time there, with an offset."),
    "key": ("Separately for each", "Optional. A path into data, actor or subscriber."),
    "count": ("Runs that may pass", "For each person. The rest end here."),
    "step": ("Message of", ""),
    "for": ("To be", "It also ends once the message no longer can be."),
    "cancelUnsent": ("When time is up, cancel the message if it has not left", ""),
    "topic": ("Topic", ""),
    "priority": ("Priority", ""),
    "from": ("From", "Optional. In place of the default sender."),
    "expiresIn": ("Expires after", "Optional. A message that has not left by then never does."),
    "consumer": ("Consumer", "Optional. It goes to this consumer's endpoints."),
    "maxItems": ("Close early at this many items", "Optional."),
    "firstAtOnce": ("The first run goes on at once, and only the later ones are gathered", ""),
    "sensitive": ("Sensitive", "Nobody is shown its content or the trigger's data, and both are erased early."),
    "marketing": ("Marketing", "Those who have left all marketing are skipped."),
}
PLACEHOLDERS = {
    "if": "data.total > 100",
    "key": "data.threadId",
    "until": "data.startsAt",
    "eventType": "user.onboarded",
}


class Choices(NamedTuple):
    """What a tenant's steps can name. `templates` has the names for each channel."""

    templates: Mapping[str, Sequence[str]]
    topics: Mapping[str, str]


class Control(NamedTuple):
    """A field as the page draws it. A duration also has a `unit`."""

    field: forms.BoundField
    unit: forms.BoundField | None


def option_names(step: Fields) -> list[str]:
    """Return the options that the form shows for a step."""
    known = built(SCHEMAS[step["type"]]).fields
    return [name for name in OPTIONS if name in known]


def field_names(step: Fields) -> list[str]:
    names = ["id", "when", "if", *MAIN_FIELDS[step["type"]], *option_names(step)]
    return [*names, *(f"{name}-unit" for name in DURATIONS if name in names)]


def values_of(step: Fields) -> Fields:
    """Return what a step's form starts with."""
    values = {name: str(step.get(name, "")) for name in field_names(step)}
    shown: Fields = {name: "on" if step.get(name) else "" for name in BOXES}
    for name in DURATIONS:
        amount, unit = in_largest_unit(step[name]) if name in step else ("", "minute")
        shown |= {name: str(amount), f"{name}-unit": unit}
    shown["way"] = next((way for way in WAYS if way in step), "seconds")
    shown["days"] = [day for day in DAYS if day in step.get("days", ())]
    if "priority" in step:
        shown["priority"] = Priority(PriorityField().to_internal_value(step["priority"])).name.lower()
    if USUAL_CONDITION.fullmatch(values["if"]):
        shown |= {"when": values["if"], "if": ""}
    elif values["if"]:
        shown["when"] = CUSTOM
    return {name: shown.get(name, value) for name, value in values.items()}


def fields_in(values: Fields) -> Fields:
    """Return a form's values as the API takes them. One that cannot be read stays text, for the API to refuse."""
    texts = {name: value.strip() for name, value in values.items() if name != "days"}
    when, way = texts.pop("when"), texts.pop("way", None)
    units = {name: UNITS.get(texts.pop(f"{name}-unit", "")) for name in DURATIONS} | dict.fromkeys(NUMBERS, 1)
    fields: Fields = {name: True if name in BOXES else text for name, text in texts.items() if text and name != "if"}
    if when:
        fields["if"] = texts["if"] if when == CUSTOM else when
    for name, unit in units.items():
        if unit and WHOLE_NUMBER.fullmatch(texts.get(name, "")):
            fields[name] = int(texts[name]) * unit
    if way in WAYS:
        fields = {name: value for name, value in fields.items() if name == way or name not in WAYS}
        fields.setdefault(way, "")
    return fields | ({"days": values["days"]} if way == "at" and values["days"] else {})


def menu(choices: Mapping[str, str], chosen: str, missing: str) -> forms.Select:
    """Return a menu that also has the chosen value, labelled `missing`, or a browser would choose another."""
    return forms.Select(choices=[*choices.items(), *([] if chosen in choices else [(chosen, missing)])])


@dataclass(frozen=True)
class Draft:
    """A step that is being edited. `number` stays with it as it moves, and `stored` is what it was opened as.

    `known_as` is the id by which the other steps' menus name it, which lags behind while any new id is not usable.
    """

    number: int
    stored: Fields
    values: Fields
    known_as: str

    @property
    def type(self) -> str:
        return str(self.stored["type"])

    def step(self) -> Fields:
        """Return the step to save. Only the fields that were changed differ from the stored one's, in any way."""
        before, after = fields_in(values_of(self.stored)), fields_in(self.values)
        changed = {name for name in before | after if before.get(name) != after.get(name)}
        kept = {name: value for name, value in self.stored.items() if name not in changed}
        return kept | {name: value for name, value in after.items() if name in changed}


class StepForm(forms.Form):
    def __init__(self, draft: Draft, earlier: Sequence[Draft], choices: Choices) -> None:
        prefix = f"step-{draft.number}"
        super().__init__({f"{prefix}-{name}": value for name, value in draft.values.items()}, prefix=prefix)
        self.draft, self.choices = draft, choices
        self.senders = [each for each in earlier if each.type in SENDING_STEPS]
        for name in draft.values:
            self.fields[name] = self.field_for(name)

    def field_for(self, name: str) -> forms.Field:
        if name.endswith("-unit"):
            label = f"{LABELS[name.removesuffix('-unit')][0]}: unit"
            units = forms.Select({"aria-label": label}, [(unit, f"{unit}s") for unit in UNITS])
            return forms.CharField(required=False, widget=units)
        label, help_text = LABELS[name]
        if name == "seconds" and self.draft.type in (THROTTLE, WAIT):
            label = "In any" if self.draft.type == THROTTLE else "For at most"
        options: dict[str, Any] = {"label": label, "help_text": help_text, "required": False}
        if name == "days":
            days = [(day, day.capitalize()) for day in DAYS]
            boxes = forms.CheckboxSelectMultiple({"class": "chips"})
            return forms.MultipleChoiceField(choices=days, widget=boxes, **options)
        if name in BOXES:
            return forms.BooleanField(**options)
        return forms.CharField(widget=self.widget_for(name), **options)

    def widget_for(self, name: str) -> forms.Widget:
        kind, chosen = self.draft.type, self.draft.values[name]
        match name:
            case "template":
                templates = {"": "Choose one"} | {each: each for each in self.choices.templates[kind]}
                return menu(templates, chosen, f"{chosen} (deleted, or has no {channel_word(kind)} part)")
            case "topic":
                return menu({"": "The workflow's", **self.choices.topics}, chosen, f"{chosen} (deleted)")
            case "when":
                usual = {condition: condition_in_words(condition) for condition in self.usual_conditions()}
                conditions = {"": "Always", **usual, CUSTOM: "Only if a condition of my own is true"}
                return menu(conditions, chosen, condition_in_words(chosen))
            case "step":
                steps = {"": "Choose one"} | {each.known_as: f"“{each.known_as}”" for each in self.senders}
                return menu(steps, chosen, f"“{chosen}” (not an earlier step that sends)")
            case "for":
                return menu({"delivered": "Delivered", "read": "Read"}, chosen, chosen)
            case "way":
                return menu({way: WAYS[way] for way in WAYS if way in self.draft.values}, chosen, chosen)
            case "priority":
                return menu({"": "Default"} | {each.name.lower(): each.label for each in Priority}, chosen, chosen)
            case "at":
                return forms.TextInput({"type": "time"})
            case "eventType":
                return exact_input(PLACEHOLDERS[name], list="event-types")
        if name in (*DURATIONS, *NUMBERS):
            return forms.TextInput({"inputmode": "numeric"})
        return exact_input(PLACEHOLDERS.get(name, ""))

    def usual_conditions(self) -> Iterator[str]:
        for sender in self.senders:
            for fact in ("read", "delivered") if can_be_read(sender.type) else ("delivered",):
                yield from (usual_condition(sender.known_as, fact, value) for value in ("false", "true"))

    @property
    def outline(self) -> Outline:
        return outline_of(self.draft.step())

    def controls(self, names: Sequence[str]) -> list[Control]:
        return [Control(self[name], self[f"{name}-unit"] if name in DURATIONS else None) for name in names]

    def main_controls(self) -> list[Control]:
        return self.controls([*MAIN_FIELDS[self.draft.type], "when", "if", "id"])

    def option_controls(self) -> list[Control]:
        return self.controls(option_names(self.draft.stored))

    def has_option_errors(self) -> bool:
        return any(name in self.errors for name in OPTIONS)

    def kept_options(self) -> list[str]:
        """Return the names of the options that it has from the API, and no field for."""
        return sorted(self.draft.stored.keys() - self.fields.keys() - {"type"})

    def add_problem(self, problem: Problem) -> None:
        """Show one of the API's problems with this step, beside its field if there is one."""
        name = problem.field.partition(".")[0]
        if name == "if" and self.draft.values["when"] != CUSTOM:
            name = "when"
        if name not in self.fields:
            self.add_error(None, str(capfirst(str(problem))))
        elif name in DURATIONS:
            self.add_error(name, BAD_DURATION)
        else:
            # A message that starts with a path or a step's id keeps its spelling.
            is_sentence = problem.message.startswith(("is ", "must ", "there ", "an ", "line "))
            self.add_error(name, str(capfirst(problem.message)) if is_sentence else problem.message)
