from django.urls import path

from workflows import api

urlpatterns = [
    path("workflows", api.WorkflowsView.as_view()),
    path("workflows/<str:name>", api.WorkflowView.as_view()),
    path("workflows/<str:name>/trigger", api.TriggerWorkflowView.as_view()),
    path("workflows/<str:name>/cancel", api.CancelWorkflowView.as_view()),
    path("workflows/<str:name>/retry", api.RetryWorkflowView.as_view()),
    path("triggers/<str:trigger_id>", api.TriggerView.as_view()),
    path("triggers/<str:trigger_id>/retry", api.RetryTriggerView.as_view()),
    path("runs", api.RunsView.as_view()),
    path("runs/<str:run_id>", api.RunView.as_view()),
    path("runs/<str:run_id>/continue", api.ContinueRunView.as_view()),
    path("runs/<str:run_id>/retry", api.RetryRunView.as_view()),
    path("runs/<str:run_id>/cancel", api.CancelRunView.as_view()),
]
