from django.urls import path

from content.api import PreviewView, TemplatesView, TemplateView

urlpatterns = [
    path("templates", TemplatesView.as_view()),
    path("templates/<str:name>", TemplateView.as_view()),
    path("templates/<str:name>/preview", PreviewView.as_view()),
]
