from django.urls import path

from push import api

urlpatterns = [
    path("subscribers/<str:subscriber_id>/devices", api.DevicesView.as_view()),
    path("me/devices", api.OwnDevicesView.as_view()),
    path("me/push-key", api.PushKeyView.as_view()),
]
