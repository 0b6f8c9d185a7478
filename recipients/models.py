from django.db import models
from django.utils import timezone

from tenants.models import Tenant

HASHED = "erased:"


class Suppression(models.Model):
    class Reason(models.TextChoices):
        HARD_BOUNCE = "hard_bounce"
        COMPLAINT = "complaint"
        UNSUBSCRIBE = "unsubscribe"
        MANUAL = "manual"

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="suppressions", db_index=False)
    email = models.CharField(max_length=320, help_text="In lower case, or its keyed hash once it is erased.")
    reason = models.CharField(max_length=20, choices=Reason)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("tenant", "email"), name="one_suppression"),)

    def __str__(self) -> str:
        return self.email

    @property
    def address(self) -> str | None:
        return None if self.email.startswith(HASHED) else self.email


class HashKey(models.Model):
    """What a tenant's erased addresses are hashed with."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True)
    secret = models.BinaryField(help_text="Encrypted.")

    def __str__(self) -> str:
        return f"Hash key of {self.tenant_id}"


class Erasure(models.Model):
    """Lets an unsubscribe that comes after its job is purged be listed as a hash."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    digest = models.CharField(max_length=320, help_text="The address's keyed hash.")
    before = models.UUIDField(help_text="It was erased from every job with a lower id.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=("tenant", "digest"), name="one_erasure"),)

    def __str__(self) -> str:
        return self.digest
