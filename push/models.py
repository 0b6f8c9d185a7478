from django.db import models
from django.utils import timezone

from notifykit.core.encryption import encrypted_text
from notifykit.core.ids import new_id
from push.targets import FCM, WEBPUSH, Target
from recipients.models import Subscriber
from tenants.models import Tenant


class Device(models.Model):
    """An app or a browser at which a subscriber gets pushes."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="devices")
    subscriber = models.ForeignKey(Subscriber, models.CASCADE, related_name="devices")
    address = models.CharField(max_length=28, help_text="A digest of its token or endpoint, and the `id` of the API.")
    service = models.CharField(max_length=300, default="", help_text="The origin of a subscription's push service.")
    sealed_target = models.BinaryField(help_text="Its token or subscription, encrypted.")
    registered_at = models.DateTimeField(default=timezone.now, help_text="When it was last added.")

    target_text: str = encrypted_text("sealed_target")

    class Meta:
        ordering = ("id",)
        constraints = (models.UniqueConstraint(fields=("address", "tenant"), name="one_device"),)

    def __str__(self) -> str:
        return self.address

    @property
    def owner(self) -> str:
        return f"{self.tenant_id}/device/{self.address}"

    @property
    def type(self) -> str:
        return WEBPUSH if self.service else FCM

    @property
    def target(self) -> Target:
        return Target.from_text(self.target_text)
