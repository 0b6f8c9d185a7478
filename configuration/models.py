from django.db import models

from tenants.models import Tenant


class Applied(models.Model):
    """What `POST /configuration` last left in a tenant. An item that differs now was edited in some other way."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True)
    revisions = models.JSONField(default=dict, help_text="By kind, and then by name.")

    class Meta:
        verbose_name = "applied configuration"

    def __str__(self) -> str:
        return f"Configuration of {self.tenant_id}"
