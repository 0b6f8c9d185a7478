from django.apps import AppConfig


class FeedConfig(AppConfig):
    name = "feed"

    def ready(self) -> None:
        from feed.channel import FeedChannel
        from jobs import channels

        channels.register(FeedChannel())
