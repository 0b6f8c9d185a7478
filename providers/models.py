from django.db import models
from django.utils import timezone

from jobs.models import Downtime
from tenants.models import Tenant


class Provider(Downtime):
    """A tenant's account at a service that sends email."""

    class Type(models.TextChoices):
        SENDGRID = "SENDGRID", "SendGrid"
        RESEND = "RESEND", "Resend"
        POSTMARK = "POSTMARK", "Postmark"
        SMTP = "SMTP", "SMTP"

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="providers")
    type = models.CharField(max_length=10, choices=Type)
    position = models.PositiveIntegerField(help_text="The lowest is tried first.")
    credentials = models.BinaryField(help_text="Encrypted JSON.")
    masked = models.JSONField(help_text="What may be shown of the credentials, so that showing them decrypts nothing.")
    marketing = models.BooleanField(default=True, help_text="It takes marketing mail that names no provider.")
    manages_domains = models.BooleanField(default=False)
    registers_events = models.BooleanField(default=False)
    events_url = models.TextField(blank=True, help_text="Where we have told the provider to post its events.")
    events_problem = models.TextField(blank=True, help_text="Why we could not.")

    failures = models.PositiveSmallIntegerField(default=0, help_text="In a row. After a few, it is tried last.")
    declines = models.PositiveSmallIntegerField(default=0, help_text="Emails in a row that its policy refused.")
    probe_at = models.DateTimeField(null=True, help_text="When it is next tried in its usual place.")
    held_until = models.DateTimeField(null=True, help_text="Its rate limit or its quota is spent until then.")
    problems = models.JSONField(default=dict, help_text='What its tenant must mend, by domain or under "account".')
    told = models.JSONField(default=dict, help_text="When its tenant was last told of each.")

    created_at = models.DateTimeField(default=timezone.now, editable=False)
    changed_at = models.DateTimeField(default=timezone.now, help_text="When its credentials were last checked.")

    class Meta:
        ordering = ("position", "id")
        constraints = (models.UniqueConstraint(fields=("tenant", "type"), name="one_provider_of_a_type"),)

    def __str__(self) -> str:
        return self.type
