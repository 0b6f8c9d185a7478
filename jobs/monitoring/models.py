"""The history that charts and metrics are drawn from."""

from uuid import UUID

from django.db import models

from tenants.models import Tenant

# Stands for a tenant in the tallies of the whole installation, which outlast any tenant.
EVERYONE = UUID(int=0)


class Tally(models.Model):
    """How often something happened to a lane's live jobs in a span of time. No two of a tenant's rows overlap.

    An ending that is taken back, as by a retry, is subtracted from its tenant's rows. EVERYONE's only grow.
    """

    class Measure(models.TextChoices):
        COMPLETED = "completed"
        FAILED = "failed"
        STOPPED = "stopped"
        BOUNCED = "bounced"
        COMPLAINED = "complained"
        REFUSED = "refused", "Bounced as it was sent, so it never completed"
        # These are kept for EVERYONE alone.
        ACCEPTED = "accepted"
        MILLISECONDS = "milliseconds", "Milliseconds that the completed jobs took"
        CALL_ACCEPTED = "call_accepted"
        CALL_REJECTED = "call_rejected"
        CALL_ACCOUNT_FAULT = "call_account_fault"
        CALL_TRY_LATER = "call_try_later"
        CALL_THROTTLED = "call_throttled"
        CALL_UNKNOWN = "call_unknown"

    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False, db_constraint=False)
    start = models.BigIntegerField(help_text="In Unix time.")
    span = models.IntegerField(help_text="In seconds. 0 is all that is too old to chart.")
    channel = models.CharField(max_length=20)
    priority = models.SmallIntegerField()
    measure = models.CharField(max_length=20, choices=Measure)
    band = models.SmallIntegerField(help_text="For completed jobs, the band of their time to deliver.")
    provider = models.CharField(max_length=20, default="", help_text="For calls.")
    writer = models.IntegerField(help_text="Each database connection has its own rows, so none waits for another.")
    count = models.BigIntegerField()

    class Meta:
        indexes = (models.Index(name="tally_age", fields=("span", "start")),)
        constraints = (
            models.UniqueConstraint(
                name="one_tally",
                fields=("tenant", "start", "span", "channel", "priority", "measure", "band", "provider", "writer"),
            ),
        )

    def __str__(self) -> str:
        return f"{self.count} {self.measure}"


class Backlog(models.Model):
    """The most live jobs that were seen waiting in a span of time."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    span = models.IntegerField(help_text="In seconds.")
    start = models.BigIntegerField(help_text="In Unix time.")
    waiting = models.BigIntegerField()

    class Meta:
        constraints = (models.UniqueConstraint(name="one_backlog", fields=("tenant", "span", "start")),)

    def __str__(self) -> str:
        return f"{self.waiting} waiting"
