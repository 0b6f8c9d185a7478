from django.urls import path

from recipients.api import ErasuresView, ExportView, ImportView, SuppressionsView, SuppressionView

urlpatterns = [
    path("erasures", ErasuresView.as_view()),
    path("suppressions", SuppressionsView.as_view()),
    path("suppressions/import", ImportView.as_view()),
    path("suppressions/export", ExportView.as_view()),
    path("suppressions/<path:address>", SuppressionView.as_view()),
]
