from django.urls import include, path

from dashboard.metrics.views import metrics

SECTIONS = (
    *("overview", "jobs", "campaigns", "pauses", "operations", "inbox"),
    *("providers", "domains", "templates", "suppressions"),
    "endpoints",
    *("keys", "members", "billing", "settings"),
)

urlpatterns = [
    path("metrics", metrics),
    path("", include("dashboard.accounts.urls")),
    *(path("t/<uuid:tenant_id>/", include(f"dashboard.sections.{name}")) for name in SECTIONS),
]
