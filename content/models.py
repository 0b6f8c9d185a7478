from django.db import models
from django.db.models import Q
from django.utils import timezone

from notifykit.core.encryption import encrypted_text
from notifykit.core.ids import new_id
from tenants.models import Tenant


class Template(models.Model):
    """One version of a template. Its parts never change: an edit retires it and adds another."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="templates")
    name = models.CharField(max_length=100)
    subject = models.TextField()
    html = models.TextField(default="")
    text = models.TextField(default="")
    sealed_sample = models.BinaryField(default=b"", help_text="Encrypted JSON: the variables of the editor's preview.")
    created_at = models.DateTimeField(default=timezone.now)
    retired_at = models.DateTimeField(null=True)
    needed_from = models.UUIDField(null=True, help_text="Once it is retired: no job before this one needs it.")

    sample: str = encrypted_text("sealed_sample")

    class Meta:
        constraints = (
            models.UniqueConstraint(name="current_template", fields=("tenant", "name"), condition=Q(retired_at=None)),
        )

    def __str__(self) -> str:
        return self.name

    @property
    def owner(self) -> str:
        return f"{self.tenant_id}/template-sample"
