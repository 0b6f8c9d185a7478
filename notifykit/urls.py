from allauth.account.decorators import secure_admin_login
from django.contrib import admin
from django.urls import include, path, re_path
from django.views.generic import RedirectView

from notifykit.core.api import openapi
from notifykit.core.api.envelope import no_such_call

# `operations` comes before `jobs`, which would take "retry" for a job's id.
API_APPS = (
    *("operations", "jobs", "recipients", "content", "providers"),
    *("emails", "webhooks", "billing", "campaigns", "tenants"),
    *("feed", "push", "workflows", "configuration"),
)

urlpatterns = [
    path("docs", openapi.reference, name="docs"),
    path("api/v1/openapi.json", openapi.document, name="openapi"),
    *(path("api/v1/", include(f"{app}.urls")) for app in API_APPS),
    path("", include("portal.urls")),
    re_path(r"^api/v1/", no_such_call),
    # The admin's own form knows nothing of throttling or two-factor codes.
    path("admin/login/", secure_admin_login(RedirectView.as_view(pattern_name="admin:index"))),
    path("admin/", admin.site.urls),
    path("", include("tenants.brand_files")),
    path("", include("feed.widget")),
    path("", include("recipients.page.views")),
    path("", include("ops.urls")),
    path("", include("dashboard.urls")),
]
