from allauth.account.decorators import secure_admin_login
from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from notifykit.core.openapi import views as openapi

urlpatterns = [
    path("docs", openapi.reference, name="docs"),
    path("api/v1/openapi.json", openapi.document, name="openapi"),
    path("api/v1/", include("operations.urls")),  # Before jobs, which would take "retry" for an id.
    path("api/v1/", include("jobs.urls")),
    path("api/v1/", include("providers.urls")),
    path("api/v1/", include("webhooks.urls")),
    path("api/v1/", include("billing.urls")),
    path("api/v1/", include("campaigns.urls")),
    path("api/v1/", include("notifykit.core.urls")),  # Last: it answers 404 to everything.
    # The admin's own form knows nothing of throttling or two-factor codes.
    path("admin/login/", secure_admin_login(RedirectView.as_view(pattern_name="admin:index"))),
    path("admin/", admin.site.urls),
    path("", include("campaigns.unsubscribing.urls")),
    path("", include("dashboard.urls")),
]
