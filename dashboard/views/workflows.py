"""The Workflows pages: the list with its starters, one workflow with its counts and runs, its editor and a test run."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import path, reverse

from dashboard.access import TenantRequest, redirect_to, render_page, require_content_access, tenant_action, tenant_page
from dashboard.flows import counts_in_words, outline_of
from dashboard.forms import page_of, post_data, refusals_on
from dashboard.trigger_forms import TestRunForm, example_request, inputs_of, templates_of
from dashboard.views.runs import listed_runs
from dashboard.workflow_forms import UNREADABLE, WorkflowForm, number_in
from jobs.channels import Caller
from notifykit.core.errors import Conflict, Invalid, Outdated
from recipients.subscribers.search import subscribers_of
from tenants.limits import check_send_rate
from webhooks.catalogue import catalogue_of
from workflows.cancelling import cancel_workflow
from workflows.library import (
    References,
    check_references,
    delete_workflow,
    find_workflow,
    known_name,
    save_workflow,
    workflows_of,
)
from workflows.models import StepStatus, Workflow
from workflows.reports import counts_by_step, runs_by_workflow
from workflows.starters import STARTERS, add_starter
from workflows.triggers import accept_trigger

SUGGESTED_SUBSCRIBERS = 20


@tenant_page
def list_workflows(request: TenantRequest) -> HttpResponse:
    page, caller = page_of(request, workflows_of(request.tenant)), Caller(request.tenant)
    waiting, failed = runs_by_workflow(caller, StepStatus.WAITING), runs_by_workflow(caller, StepStatus.FAILED)
    rows = [
        (workflow, list(map(outline_of, workflow.steps)), waiting.get(workflow.name), failed.get(workflow.name))
        for workflow in page
    ]
    starters = [(starter, list(map(outline_of, starter.steps))) for starter in STARTERS.values()]
    return render_page(request, "workflows/list.html", {"page": page, "rows": rows, "starters": starters})


@tenant_action
def use_starter(request: TenantRequest) -> HttpResponse:
    require_content_access(request)
    if (starter := STARTERS.get(request.POST.get("starter", ""))) is None:
        raise Invalid(UNREADABLE)
    if starter.has_required_topic and not request.is_owner:
        raise PermissionDenied("Only an owner can add this one, because nobody can turn its topic off.")
    workflow = add_starter(request.tenant, starter)
    message = f"Added {workflow.name}, with its templates and its topic. Try it with a test run."
    return redirect_to(request, "workflows_detail", workflow.name, message=message)


@tenant_page
def show(request: TenantRequest, name: str) -> HttpResponse:
    workflow = find_workflow(request.tenant, name)
    runs, templates = listed_runs(request, workflow=name), templates_of(workflow)
    counts = counts_by_step(Caller(request.tenant, runs["test"]), name)
    context = {
        "workflow": workflow,
        "steps": [
            (outline_of(step), counts_in_words(counts.get(step["id"], {})), problem_with(workflow, index))
            for index, step in enumerate(workflow.steps)
        ],
        "templates": templates,
        # A refresh leaves it as it is.
        "example": "" if request.htmx else example_request(workflow, inputs_of(workflow, templates)),
    }
    return render_page(request, "workflows/detail.html", context | runs)


def problem_with(workflow: Workflow, index: int) -> str:
    """Return why a step could not be saved today, such as a template or a topic that has since been deleted."""
    try:
        check_references(References(workflow.tenant), workflow.steps[index], workflow.steps[:index], workflow.topic)
    except Invalid as refusal:
        return refusal.problems[0].message
    return ""


@tenant_page
def create(request: TenantRequest) -> HttpResponse:
    require_content_access(request)  # A step can copy a message to any address, or publish a trigger's data.
    form = WorkflowForm(request.tenant, post_data(request))
    if is_saving(request) and form.is_valid():
        with form.refusals():
            try:
                return save(request, form.cleaned_data["name"], form)
            except Outdated:
                raise Conflict("is taken by another workflow", field="name") from None
    return render_editor(request, form)


@tenant_page
def edit(request: TenantRequest, name: str) -> HttpResponse:
    require_content_access(request)
    form = WorkflowForm(request.tenant, post_data(request), opened_version(request, name))
    if is_saving(request) and form.is_valid():
        with form.refusals():
            try:
                return save(request, name, form)
            except Outdated:
                # The page now shows the newer version, so saving again replaces that one, and no later one.
                newer = workflows_of(request.tenant).filter(name=name).first()
                form.replacing = newer.version if newer else 0
    return render_editor(request, form)


def opened_version(request: TenantRequest, name: str) -> Workflow:
    """Return the version that an editor was opened with. It may since have been replaced or deleted.

    If it has also been purged, return one with no steps, so that the page's own fields are all of the draft.
    """
    if request.method != "POST":
        return find_workflow(request.tenant, name)
    versions = Workflow.objects.filter(tenant=request.tenant, name=known_name(request.tenant, name))
    version = number_in(request.POST.get("opened", ""))
    if not versions.filter(version__gte=version).exists():
        raise Invalid(UNREADABLE)
    return versions.filter(version=version).first() or Workflow(name=name, version=version, steps=[])


def is_saving(request: TenantRequest) -> bool:
    return request.method == "POST" and "do" not in request.POST and not request.htmx


def save(request: TenantRequest, name: str, form: WorkflowForm) -> HttpResponse:
    workflow = save_workflow(request.tenant, name, form.body(), replacing=form.replacing)
    message = f"Saved as version {workflow.version}."
    if workflow == form.opened:
        message = "Nothing was changed."
    elif form.opened:
        message += " Runs that have begun keep their own version."
    return redirect_to(request, "workflows_detail", workflow.name, message=message)


def render_editor(request: TenantRequest, form: WorkflowForm) -> HttpResponse:
    if "do" in request.POST:
        form.rearrange(request.POST["do"])
    elif request.htmx:
        return render_page(request, "workflows/outlines.html", {"form": form})
    opened, newer = form.opened, None
    is_outdated = opened is not None and form.replacing != opened.version
    if opened and is_outdated:
        newer = Workflow.objects.filter(tenant=request.tenant, name=opened.name, version=form.replacing).first()
    context = {
        "form": form,
        "is_outdated": is_outdated,
        "newer": newer,
        "newer_steps": list(map(outline_of, newer.steps)) if newer else (),
        "event_types": catalogue_of(request.tenant).values_list("name", flat=True),
    }
    return render_page(request, "workflows/edit.html", context)


@tenant_page
def delete(request: TenantRequest, name: str) -> HttpResponse:
    require_content_access(request)
    workflow = find_workflow(request.tenant, name)
    if request.method != "POST":
        return render_page(request, "workflows/delete.html", {"workflow": workflow})
    delete_workflow(request.tenant, name, version=number_in(request.POST.get("version", "")))
    if "cancel_runs" in request.POST:
        count = cancel_workflow(request.tenant, name)
        messages.success(request, f"Deleted {name}, and cancelled {count:,} run{pluralize(count)}.")
    else:
        messages.success(request, f"Deleted {name}. Runs that have begun go on.")
    return redirect_to(request, "workflows")


@tenant_page
def test_run(request: TenantRequest, name: str) -> HttpResponse:
    require_content_access(request)  # Its result is in the test inbox, and may have any subscriber's data.
    tenant, workflow = request.tenant, find_workflow(request.tenant, name)
    inputs = inputs_of(workflow, templates_of(workflow))
    form = TestRunForm(post_data(request), inputs, initial={"to": request.GET.get("to", "")})
    if form.is_valid():
        with refusals_on(form):
            body = form.body(tenant)
            check_send_rate(tenant, test=True)
            trigger = accept_trigger(Caller(tenant, test=True), name, body)
            return redirect(reverse("workflows_trigger", args=[tenant.id, trigger.id], query={"open": "run"}))
    newest = subscribers_of(tenant).order_by("-id").values_list("external_id", "name")[:SUGGESTED_SUBSCRIBERS]
    return render_page(request, "workflows/test.html", {"workflow": workflow, "form": form, "subscribers": newest})


# Any word can be a workflow's name, so the other pages are not under workflows/.
urlpatterns = [
    path("workflows/", list_workflows, name="workflows"),
    path("new-workflow/", create, name="workflows_new"),
    path("new-workflow/starter/", use_starter, name="workflows_starter"),
    path("workflows/<str:name>/", show, name="workflows_detail"),
    path("workflows/<str:name>/edit/", edit, name="workflows_edit"),
    path("workflows/<str:name>/test/", test_run, name="workflows_test"),
    path("workflows/<str:name>/delete/", delete, name="workflows_delete"),
]
