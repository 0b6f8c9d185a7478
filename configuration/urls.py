from django.urls import path

from configuration import api

urlpatterns = [path("configuration", api.ConfigurationView.as_view())]
