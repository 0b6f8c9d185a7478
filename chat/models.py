from django.db import models

from tenants.models import Tenant


class DiscordRefusal(models.Model):
    """A reply that Discord counts against this installation's IP address."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"Refusal at {self.at}"
