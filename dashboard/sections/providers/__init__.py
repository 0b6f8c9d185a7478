from django.urls import path

from dashboard.sections.providers import views

urlpatterns = [
    path("providers/", views.list_providers, name="providers"),
    path("providers/add/<provider_type>/", views.add, name="providers_add"),
    path("providers/<provider_type>/", views.change, name="providers_change"),
    path("providers/<provider_type>/events/", views.set_up_events, name="providers_events"),
    path("providers/<provider_type>/marketing/", views.set_marketing, name="providers_marketing"),
    path("providers/<provider_type>/move/", views.move, name="providers_move"),
    path("providers/<provider_type>/remove/", views.remove, name="providers_remove"),
]
