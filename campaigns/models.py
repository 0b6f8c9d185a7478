import json
from uuid import UUID

from django.db import models
from django.utils import timezone

from content.models import Layout, Template
from jobs.models import Campaign
from notifykit.core.api.fields import Fields
from notifykit.core.encryption import decrypt, encrypt
from notifykit.core.ids import new_id
from tenants.models import Tenant, User


def owner(upload_id: UUID, part: str) -> str:
    return f"upload/{upload_id}/{part}"


def seal_report(upload_id: UUID, report: Fields) -> bytes:
    return encrypt(json.dumps(report).encode(), owner=owner(upload_id, "report"))


def seal_row(upload_id: UUID, body: bytes) -> bytes:
    return encrypt(body, owner=owner(upload_id, "row"))


def open_row(upload_id: UUID, sealed: bytes | memoryview) -> bytes:
    return decrypt(sealed, owner=owner(upload_id, "row"))


class Upload(models.Model):
    """A file of recipients, or a list, on its way to becoming jobs. Until it is accepted, none of it can be sent."""

    class State(models.TextChoices):
        STAGED = "staged"
        ACCEPTED = "accepted"
        CLOSED = "closed", "Queued, cancelled or discarded"

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE)
    campaign = models.CharField(max_length=100)
    list_key = models.CharField(max_length=100, default="", db_default="", help_text="Empty for a file.")
    template = models.ForeignKey(
        Template, models.SET_NULL, null=True, related_name="+", help_text="The version that its rows were read for."
    )
    layout = models.ForeignKey(
        Layout, models.SET_NULL, null=True, related_name="+", help_text="The version of that template's layout."
    )
    uploaded_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    state = models.CharField(max_length=10, choices=State, default=State.STAGED)
    sealed_report = models.BinaryField(default=b"", help_text="Encrypted JSON: what reading the file found.")
    send_at = models.DateTimeField(null=True)
    metadata = models.JSONField(null=True, help_text="Its jobs' metadata, as a list of pairs, until it is closed.")
    resend = models.BooleanField(
        default=False, help_text="It also goes to those who cannot have received the campaign."
    )
    accepted = models.IntegerField(default=0, help_text="The rows that quota was taken for.")
    accepted_at = models.DateTimeField(null=True)
    queued = models.IntegerField(default=0)
    touched_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Upload to {self.campaign}"

    @property
    def report(self) -> Fields | None:
        if not self.sealed_report:
            return None
        report: Fields = json.loads(decrypt(self.sealed_report, owner=owner(self.id, "report")))
        return report

    @property
    def is_outdated(self) -> bool:
        """Whether its template or its layout has been changed or deleted since its rows were read."""
        if self.template is None or self.template.retired_at:
            return True
        return bool(self.template.layout_name) and (self.layout is None or self.layout.retired_at is not None)


class StagedRow(models.Model):
    """A good row, as the message that its job will hold."""

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="rows", db_index=False)
    number = models.IntegerField()
    email = models.CharField(max_length=320)
    sealed_body = models.BinaryField(help_text="Encrypted.")
    rendered_size = models.IntegerField(db_default=0, help_text="As in `Message`. 0 if it is not known.")
    unreceived = models.BooleanField(db_default=False, help_text="It is sent only if its upload is to `resend`.")

    class Meta:
        indexes = (models.Index(name="staged_row", fields=("upload", "number")),)

    def __str__(self) -> str:
        return f"Row {self.number}"

    @property
    def body(self) -> bytes:
        return open_row(self.upload_id, self.sealed_body)


class MemberBatch(models.Model):
    """Some of those who were in an upload's list when it was asked for, and who have yet to be read."""

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="member_batches", db_index=False)
    first = models.IntegerField(help_text="The position of its first member in the list, from 1.")
    packed_ids = models.BinaryField(help_text="16 bytes for each subscriber, so that a million are copied quickly.")

    class Meta:
        indexes = (models.Index(name="member_batch", fields=("upload", "first")),)

    def __str__(self) -> str:
        return f"Members from {self.first}"

    @property
    def subscriber_ids(self) -> list[UUID]:
        packed = bytes(self.packed_ids)
        return [UUID(bytes=packed[start : start + 16]) for start in range(0, len(packed), 16)]


class Fate(models.TextChoices):
    """What became of the email that a campaign made for an address."""

    SENT = "sent", "Was sent"
    CAPTURED = "captured", "Went to the test inbox"
    WAITING = "waiting", "Is waiting to be sent"
    CANCELLED = "cancelled", "Was cancelled"
    FAILED = "failed", "Failed"
    SUPPRESSED = "suppressed", "Was skipped, because the address was suppressed"
    IN_DOUBT = "in_doubt", "Failed or was cancelled, but may have arrived"
    UNKNOWN = "", "Is no longer on record, and may have arrived"


class Mailed(models.Model):
    """An address that a campaign has had a job for. It outlives that job, so it holds only a keyed hash."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, db_index=False)
    digest = models.CharField(max_length=32)
    job_id = models.UUIDField(null=True, help_text="Its latest job, which may have been purged.")
    fate = models.CharField(max_length=10, choices=Fate, db_default="", help_text="Of that job, once it is purged.")

    class Meta:
        constraints = (models.UniqueConstraint(name="mailed_once", fields=("digest", "campaign")),)

    def __str__(self) -> str:
        return self.digest


class Reputation(models.Model):
    """A campaign that has had a hard bounce or a complaint."""

    campaign = models.OneToOneField(Campaign, models.CASCADE, primary_key=True)
    unjudged = models.BooleanField(default=True, db_index=True)
    paused_at = models.DateTimeField(null=True, help_text="When it last paused itself.")

    def __str__(self) -> str:
        return f"Reputation of {self.campaign}"
