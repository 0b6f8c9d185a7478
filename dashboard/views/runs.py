"""The pages of workflows' runs: a list, one trigger with its runs, and one run with its steps and its buttons."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.template.defaultfilters import pluralize
from django.urls import path
from django.utils import timezone
from django_htmx.http import HttpResponseClientRedirect

from dashboard.access import TenantRequest, redirect_back, redirect_to, render_page, tenant_action, tenant_page
from dashboard.flows import outline_of
from dashboard.forms import cursor_page, exact_input, filled_fields, optional_choice, span_of
from dashboard.json_text import indented
from jobs.channels import Caller
from jobs.models import PENDING, CapturedMessage
from notifykit.core.api.fields import Fields
from notifykit.core.api.pagination import Span
from notifykit.core.errors import NotFound
from recipients.models import KEY_LENGTH, SUBSCRIBER_ID_LENGTH
from recipients.subscribers.search import subscribers_of
from workflows import actions, cancelling
from workflows.library import known_name, workflows_of
from workflows.models import Run, StepStatus, Trigger, Workflow
from workflows.reports import StepReport, report_on_runs, report_on_trigger, runs_by_workflow, search_runs
from workflows.steps import DELAY, DIGEST, WAIT

CONTINUE_LABELS = {DELAY: "End the delay now", DIGEST: "Close the digest now", WAIT: "Time out now"}
NOTES_IN_A_ROW = 3


class RunFilters(forms.Form):
    status = optional_choice(Run.Status.values)
    subscriber = forms.CharField(
        label="Subscriber's id", max_length=SUBSCRIBER_ID_LENGTH, required=False, widget=exact_input("Any")
    )
    workflow = forms.CharField(max_length=KEY_LENGTH, required=False, widget=exact_input("Any"))
    digest = forms.UUIDField(required=False, widget=forms.HiddenInput)
    test = forms.BooleanField(required=False, widget=forms.HiddenInput)


class Row(NamedTuple):
    """A run in a list. `notes` are the steps that say why it waits, or why something was not sent."""

    run: Run
    notes: list[StepReport]


def newest_runs(caller: Caller, filters: Fields, span: Span) -> list[Run]:
    return list(Run.objects.filter(id__in=span.ids_in(search_runs(caller, filters))).order_by("-id"))


def rows_of(runs: Sequence[Run]) -> list[Row]:
    rows = []
    for run, steps, *_ in report_on_runs(runs, sees_content=False):  # A run's own page has its whole error.
        notes = [step for step in steps if step.id in run.results and step.status != StepStatus.COMPLETED]
        rows.append(Row(run, notes[-NOTES_IN_A_ROW:]))
    return rows


def listed_runs(request: TenantRequest, **fixed: object) -> Fields:
    """Return the context of `runs/table.html`: the runs that match the address's filters, and the `fixed` ones."""
    form = RunFilters(request.GET)
    is_valid, chosen = form.is_valid(), filled_fields(form)
    filters = chosen | fixed
    caller = Caller(request.tenant, filters.pop("test"))
    page = cursor_page(newest_runs(caller, filters, span_of(request)) if is_valid else [])
    name = filters.get("workflow")
    return {
        "filters": form,
        "test": caller.test,
        "filtered": not is_valid or len(chosen) > 1,
        "page": page,
        "runs": rows_of(page.rows),
        "workflow_name": name,
        "failed": runs_by_workflow(caller, StepStatus.FAILED).get(name) if name else None,
    }


@tenant_page
def list_runs(request: TenantRequest) -> HttpResponse:
    return render_page(request, "runs/list.html", listed_runs(request))


@tenant_page
def show_trigger(request: TenantRequest, trigger_id: UUID) -> HttpResponse:
    trigger = get_trigger(request, trigger_id)
    # A test run's form leads here, because a worker has yet to make the run.
    if "open" in request.GET and (run := trigger.runs.first()):
        reply = redirect_to(request, "workflows_run", run.id)
        return HttpResponseClientRedirect(reply["Location"]) if request.htmx else reply
    _, status, counts = report_on_trigger(trigger)
    context = {
        "trigger": trigger,
        "status": status,
        "counts": {name: count for name, count in counts.items() if count},
        "failed_digest": actions.carriers_for(trigger).filter(status=Run.Status.FAILED).first(),
        "is_current": workflows_of(request.tenant).filter(name=trigger.name).exists(),
    }
    runs = listed_runs(request, trigger=trigger.id, test=trigger.test)
    return render_page(request, "runs/trigger.html", context | runs)


@tenant_page
def show_run(request: TenantRequest, run_id: UUID) -> HttpResponse:
    run = get_run(request, run_id)
    digest = Run.objects.filter(digest_id=run.digest_id) if run.digest_id else Run.objects.none()
    wait = run.current_wait
    can_continue = wait and wait.until and wait.until > timezone.now()
    # Its data may have gone into a message of its digest's version, and a step may have been made sensitive since.
    versions = Q(id__in=[run.workflow_id, run.trigger.workflow_id]) | Q(id__in=digest.values("workflow_id"))
    current = workflows_of(request.tenant).filter(name=run.name).first()
    is_sensitive = any(each.is_sensitive for each in [*Workflow.objects.filter(versions), current] if each)
    shows_data = request.sees_content and not is_sensitive
    [(_, steps, carrier_id, _)] = report_on_runs([run], sees_content=shows_data)
    jobs = [job for step in steps for job in step.jobs]
    context = {
        "run": run,
        "steps": list(zip(map(outline_of, run.workflow.steps), steps, strict=True)),
        "current": current,
        "subscriber": subscribers_of(request.tenant).filter(id=run.subscriber_id).only("external_id").first(),
        "carrier": digest.filter(id=carrier_id).first() if carrier_id else None,
        "digest_size": digest.count(),
        "has_siblings": run.trigger.runs.exclude(id=run.id).exists(),
        "in_inbox": set(CapturedMessage.objects.filter(job__in=jobs).values_list("job", flat=True)),
        "continue_label": CONTINUE_LABELS[run.step["type"]] if can_continue else "",
        "can_cancel": run.finished_at is None
        or any(job.state in PENDING and job.id in run.own_job_ids for job in jobs),
        "live": run.finished_at is None or any(step.status == StepStatus.WAITING for step in steps),
        "is_sensitive": is_sensitive,
        "data": indented(run.trigger.data) if shows_data else "",
        "actor": indented(run.trigger.actor) if shows_data else "",
    }
    return render_page(request, "runs/detail.html", context)


@tenant_action
def continue_run(request: TenantRequest, run_id: UUID) -> HttpResponse:
    actions.continue_run(get_run(request, run_id), step_id=request.POST.get("step_id", ""))
    return redirect_to(request, "workflows_run", run_id, message="The run goes on.")


@tenant_action
def retry_run(request: TenantRequest, run_id: UUID) -> HttpResponse:
    actions.retry_run(get_run(request, run_id))
    return redirect_to(request, "workflows_run", run_id, message="The run will take its step again.")


@tenant_action
def cancel_run(request: TenantRequest, run_id: UUID) -> HttpResponse:
    cancelling.cancel_run(get_run(request, run_id))
    return redirect_to(request, "workflows_run", run_id, message="Cancelled. The run takes no more steps.")


@tenant_action
def retry_workflow(request: TenantRequest, name: str) -> HttpResponse:
    caller = Caller(request.tenant, test=bool(request.POST.get("test")))
    runs = search_runs(caller, {"workflow": known_name(request.tenant, name)})
    return report_retried(request, actions.retry_runs(request.tenant.id, runs))


@tenant_action
def retry_trigger(request: TenantRequest, trigger_id: UUID) -> HttpResponse:
    return report_retried(request, actions.retry_trigger(get_trigger(request, trigger_id)))


def report_retried(request: TenantRequest, count: int) -> HttpResponse:
    retried = f"{count:,} run{pluralize(count)} will take {pluralize(count, 'its,their')} step again."
    messages.success(request, retried if count else "No run is failed now.")
    return redirect_back(request)


def get_run(request: TenantRequest, run_id: UUID) -> Run:
    if run := Run.objects.filter(tenant=request.tenant, id=run_id).select_related("trigger").first():
        return run
    raise NotFound("There is no run with this id")


def get_trigger(request: TenantRequest, trigger_id: UUID) -> Trigger:
    if trigger := Trigger.objects.filter(tenant=request.tenant, id=trigger_id).first():
        return trigger
    raise NotFound("There is no trigger with this id")


urlpatterns = [
    path("runs/", list_runs, name="workflows_runs"),
    path("runs/<uuid:run_id>/", show_run, name="workflows_run"),
    path("runs/<uuid:run_id>/continue/", continue_run, name="workflows_run_continue"),
    path("runs/<uuid:run_id>/retry/", retry_run, name="workflows_run_retry"),
    path("runs/<uuid:run_id>/cancel/", cancel_run, name="workflows_run_cancel"),
    path("triggers/<uuid:trigger_id>/", show_trigger, name="workflows_trigger"),
    path("triggers/<uuid:trigger_id>/retry/", retry_trigger, name="workflows_trigger_retry"),
    path("workflows/<str:name>/retry/", retry_workflow, name="workflows_retry"),
]
