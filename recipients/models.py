from django.db import models
from django.utils import timezone

from tenants.models import Tenant

HASHED = "erased:"
DEFAULT_CHANNEL = "email"  # Of a call that names none, and of files and unsubscribe links.


class Suppression(models.Model):
    """One reason not to send to an address. Any but `unsubscribe` is a block, which stops every message."""

    class Reason(models.TextChoices):
        HARD_BOUNCE = "hard_bounce"
        COMPLAINT = "complaint"
        UNSUBSCRIBE = "unsubscribe"
        MANUAL = "manual"

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="suppressions", db_index=False)
    channel = models.CharField(max_length=20)
    address = models.CharField(max_length=320, help_text="Normalized, or its keyed hash once it is erased.")
    unicode_address = models.CharField(
        max_length=320, blank=True, default="", help_text="As people write it, if that differs. It is for searching."
    )
    reason = models.CharField(max_length=20, choices=Reason)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("tenant", "channel", "address", "reason"), name="one_suppression"),
        )

    def __str__(self) -> str:
        return self.address

    @property
    def readable_address(self) -> str | None:
        return None if self.address.startswith(HASHED) else self.address


class HashKey(models.Model):
    """What a tenant's erased addresses are hashed with. It is stored encrypted, so it outlives every other key."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True)
    secret = models.BinaryField(help_text="Encrypted.")

    def __str__(self) -> str:
        return f"Hash key of {self.tenant_id}"

    @property
    def owner(self) -> str:
        return f"{self.tenant_id}/hash-key"


class Erasure(models.Model):
    """Lets an unsubscribe that comes after its job is purged be listed as a hash."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    digest = models.CharField(max_length=320, help_text="The address's keyed hash.")
    before = models.UUIDField(help_text="It was erased from every job with a lower id.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=("tenant", "digest"), name="one_erasure"),)

    def __str__(self) -> str:
        return self.digest
