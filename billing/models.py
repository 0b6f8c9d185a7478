from datetime import datetime, timedelta

from django.db import models
from django.db.models import Q
from django.utils import timezone

from tenants.models import Tenant

GRACE = timedelta(days=7)


class Account(models.Model):
    """What the reconciler remembers about a tenant."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True, related_name="billing_account")
    version = models.PositiveBigIntegerField(default=0, help_text="Rises whenever fetched state is applied.")
    refilled_for = models.DateTimeField(null=True, help_text="The start of the last paid period that reset usage.")
    due_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"Account of {self.tenant}"


class Customer(models.Model):
    """A tenant's customer at a gateway. Tenants never share one, and a new gateway key may mean a new one."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="customers")
    gateway = models.CharField(max_length=20)
    live = models.BooleanField(help_text="Made with a key that moves real money.")
    code = models.CharField(max_length=100)
    number = models.CharField(max_length=100, blank=True, help_text="Paystack's lists take this in place of the code.")
    email = models.CharField(max_length=300)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("gateway", "code"), name="one_tenant_a_customer"),)

    def __str__(self) -> str:
        return self.code


class FormerCustomer(models.Model):
    """The customer of a deleted tenant whose open checkout can still be paid. It holds no name or address."""

    tenant_id = models.UUIDField()
    gateway = models.CharField(max_length=20)
    code = models.CharField(max_length=100)
    number = models.CharField(max_length=100, blank=True)
    products = models.JSONField(help_text="Of the open checkouts.")
    left_at = models.DateTimeField()
    due_at = models.DateTimeField(null=True, db_index=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("gateway", "code"), name="one_former_customer"),)

    def __str__(self) -> str:
        return self.code


class Subscription(models.Model):
    """A subscription, stored when its checkout starts, so that only one that began here can grant a plan."""

    class State(models.TextChoices):
        PENDING = "pending"  # Unpaid or paused. It grants no plan yet.
        SCHEDULED = "scheduled"  # Takes over when another ends.
        ACTIVE = "active"
        CANCELLING = "cancelling"
        GRACE = "grace"
        ENDED = "ended"

    ENTITLED = (State.ACTIVE, State.CANCELLING, State.GRACE)

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="subscriptions")
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="subscriptions")
    replaces = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    gateway = models.CharField(max_length=20)
    checkout = models.CharField(max_length=100, blank=True, help_text="The checkout's reference at the gateway.")
    code = models.CharField(max_length=100, blank=True, help_text="The subscription's id at the gateway.")
    plan = models.CharField(max_length=20)
    next_plan = models.CharField(max_length=20, blank=True)
    product = models.CharField(max_length=100, help_text="The plan's id at the gateway.")
    price = models.PositiveIntegerField(help_text="As agreed at checkout, in minor units.")
    state = models.CharField(max_length=20, choices=State, default=State.PENDING)
    renews = models.BooleanField(default=False, help_text="The gateway will charge for it again.")
    starts_at = models.DateTimeField(null=True, help_text="The first charge, when it follows another subscription.")
    pending_change = models.BooleanField(default=False, help_text="A change of plan that the gateway has yet to make.")
    requested_at = models.DateTimeField(null=True, help_text="When the gateway was last asked to make the change.")
    paid_twice = models.BooleanField(default=False, help_text="Another covers the same time, so a refund is owed.")
    period_start = models.DateTimeField(null=True, help_text="Of the last period that was paid.")
    paid_through = models.DateTimeField(null=True)
    failed_at = models.DateTimeField(null=True)
    warnings = models.PositiveSmallIntegerField(default=0, help_text="Emails sent about the present failure.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("gateway", "code"), condition=~Q(code=""), name="one_code"),)

    def __str__(self) -> str:
        return f"{self.plan} through {self.gateway} for {self.tenant}"

    @property
    def grace_until(self) -> datetime | None:
        return self.failed_at + GRACE if self.failed_at else None


class Payment(models.Model):
    class Status(models.TextChoices):
        PAID = "paid"
        PARTLY_REFUNDED = "partly refunded"
        REFUNDED = "refunded"
        DISPUTED = "disputed"

    TAKEN_BACK = (Status.REFUNDED, Status.DISPUTED)

    subscription = models.ForeignKey(Subscription, models.CASCADE, related_name="payments")
    reference = models.CharField(max_length=100, db_index=True)
    date = models.DateTimeField()
    amount = models.PositiveBigIntegerField(help_text="In minor units.")
    currency = models.CharField(max_length=3)
    plan = models.CharField(max_length=20)
    status = models.CharField(max_length=20, choices=Status)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("subscription", "reference"), name="one_payment"),)

    def __str__(self) -> str:
        return self.reference


class PaymentEvent(models.Model):
    """A gateway's webhook, which prompts a reconcile. Its body holds card tokens, so it is not kept."""

    gateway = models.CharField(max_length=20)
    key = models.CharField(max_length=64, help_text="The same for each delivery of one event.")
    type = models.CharField(max_length=100)
    customer = models.CharField(max_length=100, blank=True)
    reference = models.CharField(max_length=100, blank=True, db_index=True, help_text="Of a payment taken back.")
    refunded = models.PositiveBigIntegerField(default=0)
    tenant = models.ForeignKey(Tenant, models.CASCADE, null=True, related_name="payment_events")
    received_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(default=timezone.now)
    handled_at = models.DateTimeField(null=True)
    problem = models.TextField(blank=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("gateway", "key"), name="one_payment_event"),)
        indexes = (models.Index(fields=("due_at",), condition=Q(handled_at=None), name="unhandled_payment_events"),)

    def __str__(self) -> str:
        return f"{self.type} from {self.gateway}"


class QuotaWarning(models.Model):
    """The last email that told a tenant's owners how much of the quota was used."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True)
    period_start = models.DateTimeField()
    percent = models.PositiveSmallIntegerField()
    used = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return f"{self.percent}% for {self.tenant}"
