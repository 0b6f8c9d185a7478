"""Endpoints, signing secrets and the catalogue of event types."""

import hashlib
import json
from fnmatch import fnmatchcase

from django.db import models
from django.db.models import Q
from django.utils import timezone

from jobs.excerpts import MASK
from jobs.models import CONSUMER_LENGTH, EVENT_TYPE_LENGTH, destination_of
from notifykit.core.encryption import decrypt, encrypt
from notifykit.core.ids import new_id
from notifykit.core.net.guard import Target, parse_url
from notifykit.core.rates import Rate
from tenants.models import Tenant

CHANNEL = "webhook"
DESCRIPTION_LENGTH = 500


class Secret(models.Model):
    """A signing secret. The current one has no expiry, and a replaced one goes on signing until it expires."""

    sealed = models.BinaryField()
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True


class SigningSecret(Secret):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="signing_secrets")

    class Meta:
        constraints = (models.UniqueConstraint("tenant", condition=Q(expires_at=None), name="one_present_secret"),)

    def __str__(self) -> str:
        return f"Signing secret of {self.tenant}"


class Endpoint(models.Model):
    """A URL that a tenant has registered for events, its own or one of its customers'."""

    class Off(models.TextChoices):
        MANUAL = "manual", "Switched off by hand"
        GONE = "gone", "It answered 410 Gone"
        FAILING = "failing", "Every attempt failed for days"

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="endpoints", db_index=False)
    consumer = models.CharField(max_length=CONSUMER_LENGTH, default="")
    description = models.CharField(max_length=DESCRIPTION_LENGTH, default="")
    sealed_url = models.BinaryField()
    sealed_headers = models.BinaryField(default=b"")
    rate_count = models.PositiveIntegerField(null=True, help_text="The most requests in any `rate_seconds`.")
    rate_seconds = models.PositiveIntegerField(null=True)
    event_types = models.JSONField()
    wants_status = models.BooleanField(default=False, help_text="Its event types name a status event.")
    disabled_reason = models.CharField(max_length=10, choices=Off, default="")
    failing_since = models.DateTimeField(null=True, help_text="The first of its attempts that have failed in a row.")
    failed_at = models.DateTimeField(null=True, help_text="The latest of them.")
    tried_since = models.DateTimeField(null=True, help_text="The first of them since it was last idle.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = (
            models.Index(name="endpoint_consumer", fields=("tenant", "consumer")),
            models.Index(name="endpoint_status", fields=("tenant",), condition=Q(wants_status=True)),
            models.Index(name="endpoint_failing", fields=("failing_since",), condition=Q(failing_since__isnull=False)),
        )

    def __str__(self) -> str:
        return self.destination

    @property
    def destination(self) -> str:
        return destination_of(self.id)

    @property
    def enabled(self) -> bool:
        return not self.disabled_reason

    @property
    def version(self) -> str:
        """A value that changes with anything that its form shows."""
        shown = json.dumps([self.event_types, self.description, self.rate_count, self.rate_seconds])
        return hashlib.sha256(bytes(self.sealed_url) + bytes(self.sealed_headers) + shown.encode()).hexdigest()

    @property
    def rate_limit(self) -> Rate | None:
        return Rate(self.rate_count, self.rate_seconds) if self.rate_count and self.rate_seconds else None

    @property
    def headers(self) -> dict[str, str]:
        """The headers of its requests. Their values are never shown."""
        return json.loads(decrypt(self.sealed_headers, owner=self.owner("headers"))) if self.sealed_headers else {}

    @headers.setter
    def headers(self, headers: dict[str, str]) -> None:
        self.sealed_headers = encrypt(json.dumps(headers).encode(), owner=self.owner("headers")) if headers else b""

    @property
    def masked_headers(self) -> dict[str, str]:
        return dict.fromkeys(self.headers, MASK)

    def wants(self, event_type: str) -> bool:
        """Return whether it subscribes to a type of event that its tenant publishes."""
        return any(fnmatchcase(event_type, pattern) for pattern in self.event_types)

    @property
    def url(self) -> str:
        """The URL without its login, which is never shown."""
        return self.target.url

    @property
    def target(self) -> Target:
        return parse_url(decrypt(self.sealed_url, owner=self.owner("url")).decode())

    @target.setter
    def target(self, target: Target) -> None:
        url = target.url.replace("://", f"://{target.login}@", 1) if target.login else target.url
        self.sealed_url = encrypt(url.encode(), owner=self.owner("url"))

    def owner(self, part: str) -> str:
        return f"{self.tenant_id}/endpoint/{self.id}/{part}"


class EndpointSecret(Secret):
    endpoint = models.ForeignKey(Endpoint, models.CASCADE, related_name="secrets")

    class Meta:
        constraints = (models.UniqueConstraint("endpoint", condition=Q(expires_at=None), name="one_endpoint_secret"),)

    def __str__(self) -> str:
        return f"Signing secret of {self.endpoint}"


class EventType(models.Model):
    """An entry in a tenant's catalogue. Its customers see it in the portal."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="event_types", db_index=False)
    name = models.CharField(max_length=EVENT_TYPE_LENGTH)
    description = models.TextField(default="")
    example = models.TextField(default="", help_text="An event's `data`, as the JSON that was given. Empty for none.")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = (models.UniqueConstraint(name="one_event_type", fields=("tenant", "name")),)

    def __str__(self) -> str:
        return self.name


class UnmatchedEvent(models.Model):
    """The recent events of one type that no endpoint wanted."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    test = models.BooleanField()
    event_type = models.CharField(max_length=EVENT_TYPE_LENGTH)
    last_consumer = models.CharField(max_length=CONSUMER_LENGTH, default="")
    count = models.BigIntegerField()
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()

    class Meta:
        constraints = (models.UniqueConstraint(name="one_unmatched_type", fields=("tenant", "test", "event_type")),)

    def __str__(self) -> str:
        return self.event_type
