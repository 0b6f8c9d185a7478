from django.urls import path

from feed import api

urlpatterns = [
    path("me/feed", api.OwnFeedView.as_view()),
    path("me/feed/read-all", api.ReadAllView.as_view()),
    path("me/feed/<uuid:item_id>/read", api.marking_view("Mark an item as read", read=True).as_view()),
    path("me/feed/<uuid:item_id>/unread", api.marking_view("Mark an item as unread", read=False).as_view()),
    path("me/feed/<uuid:item_id>/archive", api.marking_view("Archive an item", archived=True).as_view()),
    path("me/feed/<uuid:item_id>/unarchive", api.marking_view("Unarchive an item", archived=False).as_view()),
    path("me/stream", api.StreamView.as_view()),
    path("subscribers/<str:subscriber_id>/feed", api.SubscriberFeedView.as_view()),
]
