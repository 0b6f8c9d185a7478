from django.apps import AppConfig


class FeedConfig(AppConfig):
    name = "feed"

    def ready(self) -> None:
        from feed import retention
        from feed.channel import FeedChannel
        from feed.models import Item
        from jobs import channels, chores
        from notifykit.core.encryption import register_column
        from recipients import erasure

        channels.register(FeedChannel())
        chores.register(retention.purge_feed_items, every=3600)
        erasure.STEPS.append(retention.erase_from_items)
        register_column(Item.objects.all(), "sealed_content", lambda item: item.owner)
