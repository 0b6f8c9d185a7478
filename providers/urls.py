from django.urls import path, re_path

from providers.api import ProviderOrderView, ProvidersView, ProviderView
from providers.events.receiving import ProviderEventsView

urlpatterns = [
    path("providers", ProvidersView.as_view()),
    path("providers/order", ProviderOrderView.as_view()),
    path("providers/<str:provider_type>", ProviderView.as_view()),
    re_path(
        r"^webhooks/(?P<provider_type>sendgrid|resend|postmark)/(?P<tenant_id>[^/]+)$", ProviderEventsView.as_view()
    ),
]
