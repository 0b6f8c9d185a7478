from django.urls import path

from recipients.api import lists, me, subscriber_files, subscribers, topics
from recipients.api.suppressions import ErasuresView, ExportView, ImportView, SuppressionsView, SuppressionView

urlpatterns = [
    path("subscribers", subscribers.SubscribersView.as_view()),
    path("subscribers/batch", subscribers.SubscriberBatchView.as_view()),
    path("subscribers/import", subscriber_files.SubscriberImportView.as_view()),
    path("subscribers/export", subscriber_files.SubscriberExportView.as_view()),
    path("subscribers/<str:subscriber_id>", subscribers.SubscriberView.as_view()),
    path("subscribers/<str:subscriber_id>/preferences", subscribers.PreferencesView.as_view()),
    path("subscribers/<str:subscriber_id>/preferences/changes", subscribers.PreferenceChangesView.as_view()),
    path("subscribers/<str:subscriber_id>/jobs", subscribers.SubscriberJobsView.as_view()),
    path("subscribers/<str:subscriber_id>/token", me.TokenView.as_view()),
    path("me/preferences", me.OwnPreferencesView.as_view()),
    path("topics", topics.TopicsView.as_view()),
    path("topics/<str:key>", topics.TopicView.as_view()),
    path("lists", lists.ListsView.as_view()),
    path("lists/<str:key>", lists.ListView.as_view()),
    path("lists/<str:key>/members", lists.MembersView.as_view()),
    path("erasures", ErasuresView.as_view()),
    path("suppressions", SuppressionsView.as_view()),
    path("suppressions/import", ImportView.as_view()),
    path("suppressions/export", ExportView.as_view()),
    path("suppressions/<path:address>", SuppressionView.as_view()),
]
