"""The shop's regular customers, as subscribers, with what they have turned off and the mail that they are sent."""

from datetime import timedelta

from django.utils import timezone

from notifykit.core.api.fields import Fields, validated
from notifykit.core.api.parsing import RawJson
from ops.demo.fakes import Fakes
from recipients.lists import add_members, save_list
from recipients.preferences.choices import Source
from recipients.preferences.fields import merge_preferences
from recipients.subscribers.fields import SubscriberFields
from recipients.subscribers.saving import Change, save_subscribers
from recipients.subscribers.search import find_subscriber
from recipients.suppressions.lists import add_suppression
from recipients.topics import TopicFields, save_topic
from tenants.models import Tenant

TOPICS: dict[str, Fields] = {
    "receipts": {"name": "Receipts", "description": "What you have paid for", "required": True},
    "reviews": {
        "name": "Replies to reviews",
        "description": "When someone answers a review of yours",
        "locales": {"de": {"name": "Antworten auf Bewertungen"}, "fr": {"name": "Réponses aux avis"}},
    },
    "shipping": {"name": "Shipping", "description": "When an order leaves us"},
    "restocks": {"name": "Back in stock", "description": "When something that you wanted returns"},
    "workshops": {"name": "Workshops", "description": "Invitations to evenings in the shop", "default": "off"},
}
# By the customer's number: their name, locale and time zone. The fake mail server refuses number 113.
PEOPLE = {
    101: ("Amara Okafor", "en-GB", "Europe/London"),
    102: ("Jürgen Weiß", "de", "Europe/Berlin"),
    103: ("Inês Carvalho", "pt-BR", "America/Sao_Paulo"),
    104: ("Łucja Nowak", "pl", "Europe/Warsaw"),
    105: ("Mateo Ibáñez", "es", "Europe/Madrid"),
    113: ("Sam Whitlock", "en-US", "America/Chicago"),
    120: ("Zoë Lefèvre", "fr", "Europe/Paris"),
}


def add_people(tenant: Tenant, fakes: Fakes) -> None:
    for key, fields in TOPICS.items():
        save_topic(tenant, key, validated(TopicFields, fields))
    changes = []
    for number, (name, locale, zone) in PEOPLE.items():
        fields = {"name": name, "email": f"customer-{number}@example.com", "locale": locale, "timeZone": zone}
        fields |= {"phone": f"+12025550{number}", "chatUrl": f"{fakes.services_url}/chat/customer-{number}"}
        fields["data"] = RawJson(f'{{"points":{number * 7 % 400}}}')
        changes.append(Change(f"customer-{number}", validated(SubscriberFields, fields)))
    save_subscribers(tenant, changes)
    add_members(save_list(tenant, "regulars", "Regular customers"), [change.external_id for change in changes])

    add_suppression(tenant, "email", "customer-120@example.com", "unsubscribe", "reviews", source=Source.ONE_CLICK)
    add_suppression(tenant, "email", "customer-105@example.com", "unsubscribe", source=Source.PAGE)
    choices = {120: {"topics": {"workshops": {"email": True}}}, 102: {"channels": {"email": False}}}
    for number, preferences in choices.items():
        merge_preferences(find_subscriber(tenant, f"customer-{number}"), preferences, Source.PAGE)


def mail_to_people() -> list[Fields]:
    """Return an email on each topic for each of them. The last one is scheduled for tomorrow."""
    tomorrow = (timezone.now() + timedelta(days=1)).isoformat()
    emails: list[Fields] = [
        {"topic": "receipts", "subject": "Your receipt", "text": "Thank you for your order."},
        {"topic": "reviews", "subject": "We answered your review", "text": "We are glad that you like the mug."},
        {"topic": "workshops", "subject": "An evening of pottery", "text": "Join us on Thursday."},
        {"topic": "restocks", "subject": "The linen apron is back", "text": "In every size.", "sendAt": tomorrow},
    ]
    return [{"type": "email", "subscriber": f"customer-{number}", **email} for email in emails for number in PEOPLE]
