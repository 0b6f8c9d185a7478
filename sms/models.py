from django.db import models

from tenants.models import Tenant

DEFAULT_DAILY_CAP = 1000


class SmsSettings(models.Model):
    """A tenant that has no row has the defaults."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True, related_name="+")
    daily_cap = models.PositiveIntegerField(default=DEFAULT_DAILY_CAP, help_text="In segments.")
    countries = models.JSONField(null=True, help_text="ISO 3166 codes. Null allows all.")
    notified_on = models.DateField(null=True, help_text="When its owners were last told that the cap was reached.")

    class Meta:
        verbose_name_plural = "SMS settings"

    def __str__(self) -> str:
        return f"SMS settings of {self.tenant_id}"


class DailyUse(models.Model):
    """The segments that count against a tenant's cap on one UTC day."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    day = models.DateField()
    segments = models.IntegerField(default=0)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("tenant", "day"), name="one_sms_use_a_day"),)

    def __str__(self) -> str:
        return f"{self.segments} segments on {self.day}"


class Reservation(models.Model):
    """A job's share of a `DailyUse`. It is deleted once its day is over, so it need not follow its job."""

    job_id = models.UUIDField(primary_key=True)
    day = models.DateField(db_index=True)
    segments = models.SmallIntegerField()

    def __str__(self) -> str:
        return f"Reservation of {self.job_id}"


class ReceivedKeyword(models.Model):
    """A STOP or a START that we have learnt of. It is kept so that a repeated or a late one changes nothing."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    number = models.CharField(max_length=80, help_text="A keyed hash, so an erasure can leave it.")
    key = models.CharField(max_length=64, help_text="A digest of the provider's id for it.")
    stops = models.BooleanField()
    sent_at = models.DateTimeField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=("tenant", "number", "key"), name="sms_keyword_once"),)

    def __str__(self) -> str:
        return "STOP" if self.stops else "START"
