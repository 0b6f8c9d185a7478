from django.db import models
from django.utils import timezone

from notifykit.core.encryption import encrypted_text
from notifykit.core.ids import new_id
from tenants.models import Tenant

HASHED = "erased:"
DEFAULT_CHANNEL = "email"  # Of a call that names none, and of files and unsubscribe links.
KEY_LENGTH = 100
NAME_LENGTH = 200
SUBSCRIBER_ID_LENGTH = 255


class Suppression(models.Model):
    """One reason not to send to an address. Any but `unsubscribe` is a block, which stops every message."""

    class Reason(models.TextChoices):
        HARD_BOUNCE = "hard_bounce"
        COMPLAINT = "complaint"
        UNSUBSCRIBE = "unsubscribe"
        MANUAL = "manual"
        REPLIED_STOP = "replied_stop", "Replied STOP"

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="suppressions", db_index=False)
    channel = models.CharField(max_length=20)
    address = models.CharField(max_length=320, help_text="Normalized, or its keyed hash once it is erased.")
    unicode_address = models.CharField(
        max_length=320, blank=True, default="", help_text="As people write it, if that differs. It is for searching."
    )
    reason = models.CharField(max_length=20, choices=Reason)
    topic = models.CharField(
        max_length=KEY_LENGTH, default="", db_default="", help_text="Of an unsubscribe. Empty means all marketing."
    )
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("tenant", "channel", "address", "reason", "topic"), name="one_suppression"),
        )

    def __str__(self) -> str:
        return self.address

    @property
    def readable_address(self) -> str | None:
        return None if self.address.startswith(HASHED) else self.address


class HashKey(models.Model):
    """What a tenant's erased addresses are hashed with. It is stored encrypted, so it outlives every other key."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True)
    secret = models.BinaryField(help_text="Encrypted.")

    def __str__(self) -> str:
        return f"Hash key of {self.tenant_id}"

    @property
    def owner(self) -> str:
        return f"{self.tenant_id}/hash-key"


class Erasure(models.Model):
    """Lets an unsubscribe that comes after its job is purged be listed as a hash."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    digest = models.CharField(max_length=320, help_text="The address's keyed hash.")
    before = models.UUIDField(help_text="It was erased from every job with a lower id.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=("tenant", "digest"), name="one_erasure"),)

    def __str__(self) -> str:
        return self.digest


class Topic(models.Model):
    """A kind of message that a person can turn off. A deleted one still decides for the mail that is waiting."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    key = models.CharField(max_length=KEY_LENGTH)
    name = models.CharField(max_length=NAME_LENGTH)
    description = models.TextField(default="")
    locales = models.JSONField(default=dict, help_text="The translated name and description, by locale.")
    on_by_default = models.BooleanField(default=True)
    required = models.BooleanField(default=False)
    updated_at = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("tenant", "key"), name="one_topic"),)

    def __str__(self) -> str:
        return self.key


class Subscriber(models.Model):
    """A person, under the tenant's own id for them."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    external_id = models.CharField(max_length=SUBSCRIBER_ID_LENGTH, help_text="The `id` of the API.")
    email = models.CharField(max_length=320, default="", help_text="As people write it.")
    email_key = models.CharField(max_length=320, default="", help_text="Normalized.")
    phone = models.CharField(max_length=16, default="", help_text="E.164.")
    name = models.CharField(max_length=NAME_LENGTH, default="")
    locale = models.CharField(max_length=30, default="")
    time_zone = models.CharField(max_length=50, default="")
    sealed_data = models.BinaryField(default=b"", help_text="An encrypted JSON object.")
    cell_names = models.JSONField(default=list, help_text="The members of `data` that are text from a spreadsheet.")
    sealed_chat_url = models.BinaryField(default=b"", help_text="Encrypted.")
    chat_room = models.CharField(max_length=300, default="", help_text="The name of the chat URL's room.")
    choices = models.JSONField(default=dict, help_text="True or false, by `Switch.key`.")
    quiet_from = models.TimeField(null=True)
    quiet_to = models.TimeField(null=True)
    search_text = models.TextField(default="", help_text="What a search looks in, without case or accents.")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now, help_text="Of all but their preferences.")
    erasing_since = models.DateTimeField(null=True, help_text="An erasure sets it first, and deletes the row last.")

    data: str = encrypted_text("sealed_data")
    chat_url: str = encrypted_text("sealed_chat_url")
    is_stand_in = False  # One that a test run has made up is never stored, so its messages go only by its addresses.

    class Meta:
        indexes = (
            # With the text in it, a search reads this index alone, which is far smaller than the table.
            models.Index(name="subscriber_search", fields=("tenant", "id", "search_text")),
            models.Index(name="subscriber_email", fields=("tenant", "email_key")),
            models.Index(name="subscriber_phone", fields=("tenant", "phone")),
            models.Index(name="subscriber_chat_room", fields=("tenant", "chat_room")),
        )
        constraints = (models.UniqueConstraint(fields=("tenant", "external_id"), name="one_subscriber"),)

    def __str__(self) -> str:
        return self.external_id

    @property
    def owner(self) -> str:
        return f"subscriber/{self.id}"


class SubscriberList(models.Model):
    """A set of subscribers. A deleted one is emptied and removed by a chore."""

    tenant = models.ForeignKey(Tenant, models.CASCADE)
    key = models.CharField(max_length=KEY_LENGTH)
    name = models.CharField(max_length=NAME_LENGTH)
    size = models.IntegerField(default=0, help_text="Its number of members, which would be slow to count.")
    updated_at = models.DateTimeField(default=timezone.now, help_text="Of its name.")
    deleted_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("tenant", "key"), condition=models.Q(deleted_at=None), name="one_list"),
        )

    def __str__(self) -> str:
        return self.key


class Membership(models.Model):
    list = models.ForeignKey(SubscriberList, models.CASCADE, related_name="memberships", db_index=False)
    subscriber = models.ForeignKey(Subscriber, models.CASCADE, related_name="memberships")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("list", "subscriber"), name="one_list_member"),)

    def __str__(self) -> str:
        return f"{self.subscriber_id} in {self.list_id}"


class PreferenceChange(models.Model):
    """A record that a person's preferences changed. It has no subscriber if nobody had its address at the time."""

    class Kind(models.TextChoices):
        CHANNEL = "channel"
        TOPIC = "topic"
        MARKETING = "marketing"
        QUIET_HOURS = "quiet_hours"
        KEYWORD = "keyword"  # They replied to a text message. Its value is STOP or START.

    class Source(models.TextChoices):
        ONE_CLICK = "one_click", "Their mailbox's unsubscribe button"
        PAGE = "page", "The preference page"
        TOKEN = "token", "Your app, with their token"
        PROVIDER = "provider", "A provider's event"
        API = "api", "The API"
        DASHBOARD = "dashboard", "The dashboard"
        IMPORT = "import", "An import"

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, db_index=False)
    subscriber = models.ForeignKey(Subscriber, models.CASCADE, null=True, related_name="+")
    address = models.CharField(max_length=320, default="", help_text="As in a suppression, if it spoke for an address.")
    kind = models.CharField(max_length=20, choices=Kind)
    channel = models.CharField(max_length=20, default="")
    topic = models.CharField(max_length=KEY_LENGTH, default="")
    value = models.CharField(max_length=20, help_text="on, off or default. For quiet hours, off or 22:00-07:00.")
    source = models.CharField(max_length=20, choices=Source)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = (models.Index(name="preference_change_address", fields=("tenant", "address")),)

    def __str__(self) -> str:
        return f"{self.kind} {self.value}"
