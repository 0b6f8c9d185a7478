from django.urls import include, path

SECTIONS = (
    *("overview", "jobs", "campaigns", "pauses", "operations", "inbox"),
    *("workflows", "runs"),
    *("subscribers", "lists", "topics"),
    *("providers", "domains", "templates", "suppressions"),
    "subscriber_files",
    "devices",
    *("endpoints", "catalogue"),
    *("keys", "members", "billing", "settings"),
)

urlpatterns = [
    path("", include("dashboard.accounts.views")),
    *(path("t/<uuid:tenant_id>/", include(f"dashboard.views.{name}")) for name in SECTIONS),
]
