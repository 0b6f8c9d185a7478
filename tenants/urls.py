from django.urls import path

from tenants.key_api import KeyListView, KeyView

urlpatterns = [
    path("keys", KeyListView.as_view()),
    path("keys/<uuid:key_id>", KeyView.as_view()),
]
