"""The fields with which a sending request says whom a message is for, and what kind it is."""

from rest_framework.exceptions import ValidationError

from notifykit.core.api.fields import Fields, Schema, StrictBooleanField
from notifykit.core.errors import Invalid
from recipients.keys import KeyField, SubscriberIdField
from recipients.models import Subscriber, Topic
from recipients.subscribers.search import subscriber_or_none
from recipients.topics import topic_called
from tenants.models import Tenant


class AudienceFields(Schema):
    subscriber = SubscriberIdField(required=False, help_text="A subscriber's id, in place of an address.")
    topic = KeyField(required=False, help_text="The key of a topic. Those who have turned it off are skipped.")
    marketing = StrictBooleanField(required=False, help_text="Those who have left all marketing are skipped.")


class Audience:
    """Looks up the subscribers and topics that the messages of one request name."""

    def __init__(self, tenant: Tenant) -> None:
        self.tenant = tenant
        self.topics: dict[str, Topic] = {}

    def subscriber(self, fields: Fields) -> Subscriber | None:
        """Return the message's subscriber. Code that has loaded one already may put that in place of the id."""
        given = fields.get("subscriber")
        if given is None or isinstance(given, Subscriber):
            return given
        if (subscriber := subscriber_or_none(self.tenant, given)) is None:
            message = "there is no subscriber with this id. Make one with PUT /api/v1/subscribers/:id"
            raise Invalid(message, field="subscriber", code="no_subscriber")
        return subscriber

    def topic(self, fields: Fields) -> Topic | None:
        if not (key := fields.get("topic")):
            return None
        if key not in self.topics:
            self.topics[key] = topic_called(self.tenant, key)
        check_marketing(self.topics[key], fields)
        return self.topics[key]


def check_marketing(topic: Topic, fields: Fields) -> None:
    if topic.required and fields.get("marketing"):
        raise Invalid(f"{topic.key} is required, and people must be able to leave marketing", field="topic")


def audience_of(fields: Fields, topic: Topic | None, subscriber: Subscriber | None) -> Fields:
    """Return the arguments of a `PersonalMessage`."""
    return {
        "marketing": fields.get("marketing", False),
        "topic": topic.key if topic else "",
        "subscriber": subscriber.external_id if subscriber else "",
        "subscriber_id": str(subscriber.id) if subscriber and not subscriber.is_stand_in else "",
    }


def check_one_address(attrs: Fields, *names: str) -> None:
    """Raise unless a request has just one of these fields, or else `subscriber`."""
    given = [name for name in names if name in attrs]
    if given and "subscriber" in attrs:
        raise ValidationError({given[0]: "comes from the subscriber, so leave it out"})
    if len(given) > 1:
        raise ValidationError({given[1]: f"cannot be given with {given[0]}"})
    if not given and "subscriber" not in attrs:
        raise ValidationError({names[0]: "is required"})


def no_address(what: str) -> Invalid:
    return Invalid(f"has no {what}", field="subscriber", code="no_address")
