"""A tenant's topics. People's choices name a topic by its key, so they outlast it."""

from collections.abc import Collection, Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from rest_framework.exceptions import ValidationError

from notifykit.core.api.fields import Fields, KeywordField, Schema, SingleLineField, StrictBooleanField
from notifykit.core.errors import Conflict, Invalid, NotFound, Outdated
from notifykit.core.locales import Locales, fallbacks
from recipients.models import NAME_LENGTH, Topic
from tenants.lifecycle import lock_tenant
from tenants.models import Tenant

MAX_TOPICS = 200  # The preference page lists them all.
MAX_DESCRIPTION = 500


class TopicLocaleFields(Schema):
    name = SingleLineField(max_length=NAME_LENGTH, required=False, allow_blank=True)
    description = SingleLineField(max_length=MAX_DESCRIPTION, required=False, allow_blank=True)


class TopicFields(TopicLocaleFields):
    default = KeywordField(["on", "off"], default="on", help_text="For those who have not chosen.")
    required = StrictBooleanField(default=False, help_text="Nobody can turn it off.")  # type: ignore[assignment]
    locales = Locales(child=TopicLocaleFields(), required=False, help_text="The name and description, by locale.")

    example = {"name": "Comments", "description": "When someone replies to you"}

    def validate(self, attrs: Fields) -> Fields:
        if attrs["required"] and attrs["default"] == "off":
            raise ValidationError({"default": "must be on, because nobody can turn a required topic off"})
        return attrs


def topics_of(tenant: Tenant) -> QuerySet[Topic]:
    return Topic.objects.filter(tenant=tenant, deleted_at=None).order_by("key")


def find_topic(tenant: Tenant, key: str) -> Topic:
    if (topic := topics_of(tenant).filter(key=key).first()) is None:
        raise NotFound(f"There is no topic called {key}")
    return topic


def topic_called(tenant: Tenant, key: str, *, field: str = "topic") -> Topic:
    """Return the topic that a request's field names, or raise `Invalid`."""
    if (topic := topics_of(tenant).filter(key=key).first()) is None:
        message = f"there is no topic called {key}. Make it with PUT /api/v1/topics/{key}"
        raise Invalid(message, field=field, code="no_topic")
    return topic


@transaction.atomic
def save_topic(
    tenant: Tenant, key: str, fields: Fields, *, only_new: bool = False, seen: datetime | None = None
) -> Topic:
    """Make or replace a topic. With `seen`, raise `Outdated` unless that is still when it was last saved."""
    lock_tenant(tenant)
    current = topics_of(tenant).filter(key=key).first()
    if current and only_new:
        raise Conflict(f"there is already a topic called {key}", field="key")
    if seen and (current is None or current.updated_at != seen):
        raise Outdated("This topic has been changed or deleted since you opened it")
    if current is None and topics_of(tenant).count() >= MAX_TOPICS:
        raise Conflict(f"A tenant can have at most {MAX_TOPICS} topics", code="limit_reached")
    topic = build_topic(tenant, key, fields)
    store_topics([topic])
    return topic


def build_topic(tenant: Tenant, key: str, fields: Fields) -> Topic:
    """Return an unsaved topic, given its validated `TopicFields`."""
    return Topic(
        tenant=tenant,
        key=key,
        name=fields.get("name") or key,
        description=fields.get("description", ""),
        locales=fields.get("locales", {}),
        on_by_default=fields["default"] == "on",
        required=fields["required"],
    )


def store_topics(topics: Sequence[Topic]) -> None:
    """Save topics over any with their keys, even deleted ones. Call it with their tenant locked."""
    columns = ["name", "description", "locales", "on_by_default", "required", "updated_at", "deleted_at"]
    Topic.objects.bulk_create(topics, update_conflicts=True, unique_fields=["tenant", "key"], update_fields=columns)


@transaction.atomic
def delete_topic(tenant: Tenant, key: str, *, seen: datetime | None = None) -> None:
    lock_tenant(tenant)
    if seen and find_topic(tenant, key).updated_at != seen:
        raise Outdated("This topic has been changed since you opened it, so it was not deleted")
    if not retire_topics(tenant, [key]):
        raise NotFound(f"There is no topic called {key}")


def retire_topics(tenant: Tenant, keys: Collection[str]) -> int:
    """Mark topics as deleted, and return how many there were."""
    return topics_of(tenant).filter(key__in=keys).update(deleted_at=timezone.now())


def translated(topic: Topic, part: str, locale: str) -> str:
    """Return a topic's `name` or `description` for a reader with this locale."""
    translations = (topic.locales.get(name, {}).get(part) for name in fallbacks(locale))
    return str(next(filter(None, translations), getattr(topic, part)))
