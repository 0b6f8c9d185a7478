from django.urls import path

from providers.api import ProviderEventsView, ProviderOrderView, ProvidersView, ProviderView

urlpatterns = [
    path("providers", ProvidersView.as_view()),
    path("providers/order", ProviderOrderView.as_view()),
    path("providers/<str:provider_name>", ProviderView.as_view()),
    path("webhooks/<str:provider_name>/<str:tenant_id>", ProviderEventsView.as_view()),
]
