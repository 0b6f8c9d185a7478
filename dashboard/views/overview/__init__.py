from django.urls import path

from dashboard.views.overview.page import overview

urlpatterns = [path("", overview, name="overview")]
