"""The Lists pages: every list, and one list with its members."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.urls import path

from dashboard.access import (
    TenantRequest,
    owner_page,
    redirect_back,
    redirect_to,
    render_page,
    tenant_action,
    tenant_page,
)
from dashboard.forms import RevisedForm, cursor_page, exact_input, page_of, post_data, refusals_on, seen_in, span_of
from jobs.channels import CHANNELS
from notifykit.core.api.fields import validated
from notifykit.core.errors import Invalid
from recipients.api.lists import ListFields
from recipients.api.subscribers import checked_id
from recipients.api.topics import checked_key
from recipients.lists import add_members, delete_list, find_list, lists_of, newest_members, remove_members, save_list
from recipients.models import Subscriber
from recipients.subscribers.search import subscriber_or_none, subscribers_at
from tenants.models import Tenant

IDS_IN_AN_ERROR = 5


class NameForm(RevisedForm):
    name = forms.CharField(widget=forms.TextInput({"placeholder": "Newsletter readers"}))

    def valid_name(self) -> str:
        return str(validated(ListFields, {"name": self.cleaned_data["name"]})["name"])


class NewListForm(NameForm):
    key = forms.CharField(widget=exact_input("newsletter"), help_text="What your code calls it. It cannot be changed.")


class MemberForm(forms.Form):
    subscriber = forms.CharField(label="Id or address", max_length=320, widget=exact_input("ada@example.com"))


@tenant_page
def list_lists(request: TenantRequest) -> HttpResponse:
    form = NewListForm(post_data(request))
    if form.is_valid():
        with refusals_on(form):
            group = save_list(request.tenant, checked_key(form.cleaned_data["key"]), form.valid_name(), only_new=True)
            return redirect_to(request, "list", group.key, message=f"Made {group.name}.")
    return render_page(request, "lists/list.html", {"form": form, "page": page_of(request, lists_of(request.tenant))})


@tenant_page
def show(request: TenantRequest, key: str) -> HttpResponse:
    group, form = find_list(request.tenant, checked_key(key)), MemberForm(post_data(request))
    if form.is_valid():
        with refusals_on(form):
            subscriber = subscriber_named(request.tenant, form.cleaned_data["subscriber"])
            added = add_members(group, [subscriber.external_id])
            message = f"Added {subscriber}." if added else f"{subscriber} was already in this list."
            return redirect_to(request, "list", group.key, message=message)
    page = cursor_page(newest_members(group, span_of(request)))
    return render_page(request, "lists/detail.html", {"list": group, "form": form, "page": page})


def subscriber_named(tenant: Tenant, text: str) -> Subscriber:
    """Return the subscriber who has this id or, failing that, the only one who has this address."""
    if subscriber := subscriber_or_none(tenant, text):
        return subscriber
    found: list[Subscriber] = []
    for name, channel in CHANNELS.items():
        if address := channel.address_in(text):
            found += subscribers_at(tenant.id, name, [address])[:IDS_IN_AN_ERROR]
    if not found:
        raise Invalid("no subscriber has this id or address. Add them as a subscriber first", field="subscriber")
    if len(found) > 1:
        ids = ", ".join(sorted(map(str, found)))
        raise Invalid(f"several subscribers have this address, such as {ids}. Give an id", field="subscriber")
    return found[0]


@tenant_action
def remove_member(request: TenantRequest, key: str) -> HttpResponse:
    group, external_id = find_list(request.tenant, checked_key(key)), checked_id(request.POST.get("subscriber", ""))
    remove_members(group, [external_id])
    messages.success(request, f"{external_id} is no longer in {group.name}.")
    return redirect_back(request)


@tenant_page
def rename(request: TenantRequest, key: str) -> HttpResponse:
    group = find_list(request.tenant, checked_key(key))
    form = NameForm(post_data(request), stored=group, initial={"name": group.name})
    if form.is_valid():
        with form.refusals():
            save_list(request.tenant, group.key, form.valid_name(), seen=form.cleaned_data["seen"])
            return redirect_to(request, "list", group.key, message="Saved.")
    return render_page(request, "lists/rename.html", {"list": group, "form": form})


@owner_page
def delete(request: TenantRequest, key: str) -> HttpResponse:
    group = find_list(request.tenant, checked_key(key))
    if request.method == "POST":
        delete_list(request.tenant, group.key, seen=seen_in(request, group))
        return redirect_to(request, "lists", message=f"Deleted {group.name}. Its subscribers stay.")
    return render_page(request, "lists/delete.html", {"list": group, "form": RevisedForm(None, stored=group)})


urlpatterns = [
    path("lists/", list_lists, name="lists"),
    path("lists/<str:key>/", show, name="list"),
    path("lists/<str:key>/remove/", remove_member, name="list_remove"),
    path("lists/<str:key>/rename/", rename, name="list_rename"),
    path("lists/<str:key>/delete/", delete, name="list_delete"),
]
