from django.urls import path

from operations import api

urlpatterns = [
    path("operations/<uuid:operation_id>", api.OperationView.as_view()),
    path("notifications/jobs/retry", api.RetryJobsView.as_view()),
    path("campaigns/<str:name>/cancel", api.CancelCampaignView.as_view()),
]
