from django.db import models
from django.db.models import Q

from notifykit.core.encryption import encrypted_text
from recipients.models import Subscriber
from tenants.models import Tenant

UNREAD = Q(read=False, archived=False)


class Feed(models.Model):
    """A subscriber's feed, from its first item on. Whatever changes its items locks this row first."""

    subscriber = models.OneToOneField(Subscriber, models.CASCADE, primary_key=True)
    added = models.BigIntegerField(help_text="How many items it has ever had.")
    unread = models.IntegerField()
    version = models.BigIntegerField(help_text="It rises with every change.")

    def __str__(self) -> str:
        return f"Feed of {self.subscriber_id}"


class Item(models.Model):
    """One message in a feed. It outlives its job."""

    id = models.UUIDField(primary_key=True, help_text="Its job's, so a job cannot make two.")
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    feed = models.ForeignKey(Feed, models.CASCADE, related_name="items", db_index=False)
    number = models.BigIntegerField(help_text="Its place in its feed. Unlike ids, these are committed in order.")
    sealed_content = models.BinaryField(help_text="An encrypted JSON object.")
    sensitive = models.BooleanField(help_text="Only its subscriber is shown its content.")
    read = models.BooleanField(default=False)
    archived = models.BooleanField(default=False)
    created_at = models.DateTimeField()

    content: str = encrypted_text("sealed_content")

    class Meta:
        indexes = (
            models.Index(name="feed_item_unread", fields=("feed",), condition=UNREAD),
            models.Index(name="feed_item_age", fields=("tenant", "created_at")),
        )
        constraints = (models.UniqueConstraint(name="feed_item_order", fields=("feed", "number")),)

    def __str__(self) -> str:
        return str(self.id)

    @property
    def owner(self) -> str:
        return f"subscriber/{self.feed_id}/item/{self.id}"


class Retention(models.Model):
    """How long a tenant keeps items, if it has chosen."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True, related_name="feed_retention")
    days = models.SmallIntegerField()

    def __str__(self) -> str:
        return f"{self.days} days"
