from django.db import models
from django.utils import timezone

from jobs.models import Downtime, InboxMessage
from tenants.models import Tenant

HASHED = "erased:"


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


class DefaultSender(models.Model):
    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True)
    name = models.TextField(blank=True)
    address = models.EmailField()

    def __str__(self) -> str:
        return self.address


class Domain(models.Model):
    """A domain that a tenant sends from, in lower case and punycode."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="domains")
    name = models.CharField(max_length=253)
    verified = models.BooleanField(default=False, help_text="At some provider, or by a provider's own check.")
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        ordering = ("id",)
        constraints = (models.UniqueConstraint(fields=("tenant", "name"), name="one_domain_of_a_name"),)

    def __str__(self) -> str:
        return self.name


class Registration(models.Model):
    """A domain at one provider whose domains we manage."""

    domain = models.ForeignKey(Domain, models.CASCADE, related_name="registrations")
    provider = models.ForeignKey(Provider, models.CASCADE, related_name="registrations")
    remote_id = models.CharField(max_length=100, blank=True, help_text="Empty until the provider has it.")
    adopted = models.BooleanField(default=False, help_text="It was there before us, so we never delete it there.")
    verified = models.BooleanField(default=False)
    records = models.JSONField(default=list)
    problem = models.TextField(blank=True)
    checked_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(default=timezone.now, db_index=True, help_text="When it is next checked.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=("domain", "provider"), name="one_registration"),)

    def __str__(self) -> str:
        return f"{self.domain} at {self.provider}"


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


class PlatformMessage(InboxMessage):
    class Meta:
        proxy = True
        verbose_name_plural = "platform inbox"
