"""The Subscribers pages: searching, adding and editing, and one person with their messages and preferences."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.urls import path

from dashboard.access import TenantRequest, redirect_to, render_page, require_content_access, tenant_action, tenant_page
from dashboard.forms import cursor_page, page_of, post_data, refusals_on, span_of
from dashboard.json_text import indented
from dashboard.subscriber_forms import PreferencesForm, QuietHoursForm, SubscriberForm
from dashboard.subscriber_history import blocks_on, message_rows, outlook_of
from dashboard.views.runs import newest_runs, rows_of
from jobs.channels import Caller
from notifykit.core.api.pagination import Span
from notifykit.core.errors import NotFound, Outdated
from recipients.api.topics import checked_key
from recipients.channel import personal_channels
from recipients.lists import add_members, find_list, lists_of, lists_with
from recipients.models import Subscriber, Topic
from recipients.preferences.choices import changes_of
from recipients.preferences.reach import obstacles_to
from recipients.subscribers.messages import newest_jobs_to
from recipients.subscribers.saving import change_subscriber, create_subscriber
from recipients.subscribers.search import newest_subscribers, search_subscribers, subscriber_or_none, subscribers_of
from recipients.topics import topics_of

RUNS_SHOWN = 5


class SearchForm(forms.Form):
    q = forms.CharField(
        label="Search",
        required=False,
        max_length=320,
        widget=forms.SearchInput({"placeholder": "Name, id, email address or phone number"}),
    )


@tenant_page
def list_subscribers(request: TenantRequest) -> HttpResponse:
    search, span = SearchForm(request.GET), span_of(request)
    if not search.is_valid():
        return render_page(request, "subscribers/list.html", {"search": search})
    text = search.cleaned_data["q"]
    page = cursor_page(newest_subscribers(search_subscribers(request.tenant, text), span))
    rows = page.rows
    if text and (exact := subscriber_or_none(request.tenant, text)):  # Or user-4 would come after every user-4….
        others = [row for row in rows if row != exact]
        rows = others if span.before else [exact, *others]
    return render_page(request, "subscribers/list.html", {"search": search, "page": page, "subscribers": rows})


@tenant_page
def show(request: TenantRequest, subscriber_pk: UUID) -> HttpResponse:
    subscriber, topics = get_subscriber(request, subscriber_pk), list(topics_of(request.tenant))
    form = PreferencesForm(post_data(request), subscriber, topics)
    if form.is_valid():
        with refusals_on(form):
            return save_preferences(request, form)
        subscriber = get_subscriber(request, subscriber_pk)  # The refused choices are still set on that copy.
    return render_subscriber(request, subscriber, topics, form, QuietHoursForm(None, subscriber))


@tenant_page
def edit_quiet_hours(request: TenantRequest, subscriber_pk: UUID) -> HttpResponse:
    subscriber = get_subscriber(request, subscriber_pk)
    form = QuietHoursForm(post_data(request), subscriber)
    if form.is_valid():
        with refusals_on(form):
            try:
                messages.success(request, "Saved their quiet hours." if form.save() else "They have no quiet hours.")
            except Outdated as refusal:
                messages.error(request, f"{refusal}. They are shown as they are now.")
    if not form.errors:
        return redirect_to(request, "subscriber", subscriber.id)
    topics = list(topics_of(request.tenant))
    return render_subscriber(request, subscriber, topics, PreferencesForm(None, subscriber, topics), form)


def render_subscriber(
    request: TenantRequest, subscriber: Subscriber, topics: list[Topic], form: PreferencesForm, quiet: QuietHoursForm
) -> HttpResponse:
    channels, obstacles = personal_channels(), obstacles_to(subscriber)
    reachable = [name for name in channels if name not in obstacles]
    page, lists = cursor_page(newest_jobs_to(subscriber, span_of(request))), list(lists_with(subscriber))
    runs = newest_runs(Caller(request.tenant), {"subscriber": subscriber.external_id}, Span(RUNS_SHOWN))
    context = {
        "subscriber": subscriber,
        "data": indented(subscriber.data) if request.sees_content else "",
        "blocks": blocks_on(subscriber),
        "page": page,
        "rows": message_rows(subscriber, page.rows, topics, titled=request.sees_content),
        "runs": rows_of(runs),
        "channels": list(channels),
        "reachable": reachable,
        "obstacles": obstacles,
        "outlook": outlook_of(subscriber, topics, reachable),
        "form": form,
        "quiet_form": quiet,
        "quiet_channels": [name for name, channel in channels.items() if channel.obeys_quiet_hours],
        "changes": page_of(request, changes_of(subscriber)),
        "lists": lists,
        "other_lists": lists_of(request.tenant).exclude(id__in=[group.id for group in lists]),
    }
    return render_page(request, "subscribers/detail.html", context)


def save_preferences(request: TenantRequest, form: PreferencesForm) -> HttpResponse:
    try:
        messages.success(request, "Saved their preferences." if form.save() else "Nothing was changed.")
    except Outdated as refusal:
        messages.error(request, f"{refusal}. Their preferences are shown as they are now.")
    return redirect_to(request, "subscriber", form.subscriber.id)


@tenant_page
def add(request: TenantRequest) -> HttpResponse:
    require_content_access(request)  # An address chooses where content is sent.
    form = SubscriberForm(post_data(request))
    if form.is_valid():
        with refusals_on(form):
            subscriber = create_subscriber(request.tenant, form.change())
            return redirect_to(request, "subscriber", subscriber.id, message=f"Added {subscriber}.")
    form.ask_for_chat_url_again()
    return render_page(request, "subscribers/form.html", {"form": form})


@tenant_page
def edit(request: TenantRequest, subscriber_pk: UUID) -> HttpResponse:
    require_content_access(request)
    subscriber = get_subscriber(request, subscriber_pk)
    form = SubscriberForm(post_data(request), subscriber)
    if form.is_valid():
        with form.refusals():
            change_subscriber(request.tenant, form.change(), seen=form.cleaned_data["seen"])
            return redirect_to(request, "subscriber", subscriber.id, message="Saved.")
    form.ask_for_chat_url_again()
    return render_page(request, "subscribers/form.html", {"form": form, "subscriber": subscriber})


@tenant_action
def join_list(request: TenantRequest, subscriber_pk: UUID) -> HttpResponse:
    subscriber = get_subscriber(request, subscriber_pk)
    group = find_list(request.tenant, checked_key(request.POST.get("key", "")))
    add_members(group, [subscriber.external_id])
    return redirect_to(request, "subscriber", subscriber.id, message=f"{subscriber} is in {group.name}.")


def get_subscriber(request: TenantRequest, subscriber_pk: UUID) -> Subscriber:
    if subscriber := subscribers_of(request.tenant).filter(id=subscriber_pk).first():
        return subscriber
    raise NotFound("There is no such subscriber. They may have been erased")


urlpatterns = [
    path("subscribers/", list_subscribers, name="subscribers"),
    path("subscribers/new/", add, name="subscribers_add"),
    path("subscribers/<uuid:subscriber_pk>/", show, name="subscriber"),
    path("subscribers/<uuid:subscriber_pk>/edit/", edit, name="subscriber_edit"),
    path("subscribers/<uuid:subscriber_pk>/quiet-hours/", edit_quiet_hours, name="subscriber_quiet_hours"),
    path("subscribers/<uuid:subscriber_pk>/lists/", join_list, name="subscriber_join"),
]
