from django.urls import path

from ops.metrics import metrics

urlpatterns = [path("metrics", metrics)]
