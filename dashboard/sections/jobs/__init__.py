from django.urls import path

from dashboard.sections.jobs import detail, listing

urlpatterns = [
    path("jobs/", listing.list_jobs, name="jobs"),
    path("jobs/retry/", listing.retry_matching, name="jobs_retry_matching"),
    path("jobs/<uuid:job_id>/", detail.show_job, name="jobs_detail"),
    path("jobs/<uuid:job_id>/preview/", detail.preview, name="jobs_preview"),
    path("jobs/<uuid:job_id>/retry/", detail.retry, name="jobs_retry"),
    path("jobs/<uuid:job_id>/send-now/", detail.send_now, name="jobs_send_now"),
    path("jobs/<uuid:job_id>/cancel/", detail.cancel, name="jobs_cancel"),
    path("jobs/<uuid:job_id>/dismiss/", detail.dismiss, name="jobs_dismiss"),
]
