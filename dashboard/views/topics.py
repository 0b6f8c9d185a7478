"""The Topics pages: the kinds of message that a person can turn off, with their translations."""

from itertools import takewhile
from typing import Any

from django import forms
from django.http import HttpResponse
from django.urls import path

from dashboard.access import TenantRequest, owner_page, redirect_to, render_page, tenant_page
from dashboard.forms import RevisedForm, exact_input, page_of, post_data, refusals_on, seen_in
from dashboard.template_forms import prefix_of
from notifykit.core.api.fields import Fields, validated
from notifykit.core.errors import Invalid
from notifykit.core.locales import MAX_LOCALES, normalize_locale
from recipients.api.topics import checked_key
from recipients.models import NAME_LENGTH, Topic
from recipients.topics import MAX_DESCRIPTION, TopicFields, delete_topic, find_topic, save_topic, topics_of

MAIN_FIELDS = ("name", "description", "default", "required")
OWNERS_ONLY = "Only an owner can change this."
TRANSLATED_LENGTHS = {"name": NAME_LENGTH, "description": MAX_DESCRIPTION}


class TopicForm(RevisedForm):
    """Each translation is a numbered group of fields. There is always an empty one, for adding a language."""

    key = forms.CharField(widget=exact_input("comments"), help_text="What your code calls it. It cannot be changed.")
    name = forms.CharField(help_text="People see this, and the description, on their preference page.")
    description = forms.CharField(required=False)
    default = forms.ChoiceField(
        label="For those who have not chosen",
        choices=[("on", "On"), ("off", "Off: it goes only to subscribers who turn it on")],
    )
    required = forms.BooleanField(
        label="Required",
        required=False,
        help_text="Nobody can turn it off, and an earlier “no” stops counting. It cannot be marketing.",
    )

    def __init__(self, data: Any, topic: Topic | None = None, *, is_owner: bool) -> None:
        super().__init__(data, stored=topic, initial=values_of(topic) if topic else {})
        if topic:
            del self.fields["key"]
        self.locked = () if is_owner else ("required", "default") if topic else ("required",)
        for name in self.locked:
            self.fields[name].disabled = True
            self.fields[name].help_text = f"{self.fields[name].help_text} {OWNERS_ONLY}".strip()
        values, prefixes = {**self.initial, **(data or {})}, [prefix_of(index) for index in range(MAX_LOCALES)]
        given = list(takewhile(lambda prefix: f"{prefix}locale" in values, prefixes))
        self.prefixes = given if self.is_bound else prefixes[: len(given) + 1]
        for prefix in self.prefixes:
            help_text = "Such as de or pt-BR. To remove a language, empty all of its fields."
            self.fields[f"{prefix}locale"] = forms.CharField(label="Locale", required=False, help_text=help_text)
            for part, length in TRANSLATED_LENGTHS.items():
                label = f"Translated {part}"
                self.fields[prefix + part] = forms.CharField(label=label, required=False, max_length=length)

    def clean(self) -> Fields | None:
        """Refuse a value for a locked field, as from a page that was opened as an owner, rather than ignore it."""
        for name in self.locked:
            if name in self.data and self.fields[name].to_python(self.data[name]) != self.cleaned_data[name]:
                self.add_error(name, OWNERS_ONLY)
        return super().clean()

    def main_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in ("key", *MAIN_FIELDS) if name in self.fields]

    def translations(self) -> list[Fields]:
        groups = ([self[prefix + name] for name in ("locale", *TRANSLATED_LENGTHS)] for prefix in self.prefixes)
        return [
            {"locale": fields[0].value(), "fields": fields, "has_errors": any(field.errors for field in fields)}
            for fields in groups
        ]

    def topic_fields(self) -> Fields:
        """Return a valid form's `TopicFields`, or raise `Invalid`."""
        locales = {}
        for prefix in self.prefixes:
            field, parts = f"{prefix}locale", {part: self.cleaned_data[prefix + part] for part in TRANSLATED_LENGTHS}
            if not any(parts.values()):
                continue
            try:
                locale = normalize_locale(self.cleaned_data[field])
            except ValueError as error:
                raise Invalid(str(error), field=field) from None
            if locale in locales:
                raise Invalid(f"there is already a translation for {locale}", field=field)
            locales[locale] = parts
        return validated(TopicFields, {name: self.cleaned_data[name] for name in MAIN_FIELDS} | {"locales": locales})


def values_of(topic: Topic) -> Fields:
    values = {"name": topic.name, "description": topic.description, "required": topic.required}
    values["default"] = "on" if topic.on_by_default else "off"
    for index, (locale, parts) in enumerate(sorted(topic.locales.items())):
        values |= {prefix_of(index) + name: text for name, text in {"locale": locale, **parts}.items()}
    return values


@tenant_page
def list_topics(request: TenantRequest) -> HttpResponse:
    return render_page(request, "topics/list.html", {"page": page_of(request, topics_of(request.tenant))})


@tenant_page
def add(request: TenantRequest) -> HttpResponse:
    form = TopicForm(post_data(request), is_owner=request.is_owner)
    if form.is_valid():
        with refusals_on(form):
            key = checked_key(form.cleaned_data["key"])
            if not request.is_owner:
                check_same_default(request, key, form.cleaned_data["default"])
            topic = save_topic(request.tenant, key, form.topic_fields(), only_new=True)
            return redirect_to(request, "topics", message=f"Added {topic.name}.")
    return render_page(request, "topics/form.html", {"form": form})


def check_same_default(request: TenantRequest, key: str, default: str) -> None:
    """Refuse to bring a deleted topic back with another default. People's choices, and their silence, outlast it."""
    deleted = Topic.objects.filter(tenant=request.tenant, key=key).exclude(deleted_at=None)
    if deleted.exclude(on_by_default=default == "on").exists():
        raise Invalid(f"A deleted topic with this key had the other default. {OWNERS_ONLY}", field="default")


@tenant_page
def edit(request: TenantRequest, key: str) -> HttpResponse:
    topic = find_topic(request.tenant, checked_key(key))
    form = TopicForm(post_data(request), topic, is_owner=request.is_owner)
    if form.is_valid():
        with form.refusals():
            save_topic(request.tenant, topic.key, form.topic_fields(), seen=form.cleaned_data["seen"])
            return redirect_to(request, "topics_edit", topic.key, message="Saved.")
    return render_page(request, "topics/form.html", {"form": form, "topic": topic})


@owner_page
def delete(request: TenantRequest, key: str) -> HttpResponse:
    topic = find_topic(request.tenant, checked_key(key))
    if request.method == "POST":
        delete_topic(request.tenant, topic.key, seen=seen_in(request, topic))
        return redirect_to(request, "topics", message=f"Deleted {topic.name}.")
    return render_page(request, "topics/delete.html", {"topic": topic, "form": RevisedForm(None, stored=topic)})


urlpatterns = [
    path("topics/", list_topics, name="topics"),
    path("topics/new/", add, name="topics_add"),
    path("topics/<str:key>/edit/", edit, name="topics_edit"),
    path("topics/<str:key>/delete/", delete, name="topics_delete"),
]
