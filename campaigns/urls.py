from django.urls import path

from campaigns.api import RecipientsView

urlpatterns = [path("campaigns/<str:name>/recipients", RecipientsView.as_view())]
