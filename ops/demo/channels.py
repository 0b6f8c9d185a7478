"""How the shop reaches its regular customers by SMS, push, chat and the feed."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from django.utils import timezone

from content.library import save_template
from notifykit.core.api.fields import Fields, validated
from notifykit.core.api.parsing import RawJson
from ops.demo.fakes import DEAD_TOKEN, Fakes
from ops.demo.keys import TWILIO, new_service_account, new_subscription
from ops.demo.people import PEOPLE
from providers.accounts import add_provider
from push.devices import add_device
from push.targets import TargetFields, target_in
from recipients.preferences.choices import Source
from recipients.preferences.fields import merge_preferences
from recipients.subscribers.search import find_subscriber
from sms.settings import change_settings
from tenants.models import Tenant

TEMPLATE = "order-shipped"
TITLE = "Order {{ order }} is on its way"
PARTS = {
    "sms": {"text": "Example Shop: order {{ order }} left today, and should arrive in two days."},
    "push": {"title": TITLE, "body": "It should arrive in two days.", "url": "https://shop.example/orders/{{ order }}"},
    "chat": {"text": "Hello, {{ subscriber.name }}. Order {{ order }} left today."},
    "feed": {"title": TITLE, "body": "It should arrive in two days."},
}
# By their numbers. The fake of Twilio also says that number 105 has replied STOP.
HAS_DEAD_DEVICE, IS_ASLEEP = 104, 103
REACHABLE = [number for number in PEOPLE if number != IS_ASLEEP]


def add_channels(tenant: Tenant, fakes: Fakes) -> None:
    add_provider(tenant, "TWILIO", TWILIO)
    add_provider(tenant, "FCM", {"serviceAccount": new_service_account()})
    add_provider(tenant, "WEBPUSH", {"subject": "mailto:support@shop.example"})
    change_settings(tenant, {"smsDailyCap": 20_000})
    save_template(tenant, TEMPLATE, subject=TITLE, text="It left today.", channels=PARTS)

    for number in PEOPLE:
        app = {"token": DEAD_TOKEN if number == HAS_DEAD_DEVICE else f"the-app-of-customer-{number}"}
        browser = {"subscription": new_subscription(f"{fakes.services_url}/push/customer-{number}")}
        for device in app, browser:
            add_device(find_subscriber(tenant, f"customer-{number}"), target_in(validated(TargetFields, device)))

    sleeper = find_subscriber(tenant, f"customer-{IS_ASLEEP}")
    now = timezone.localtime(timezone=ZoneInfo(sleeper.time_zone))
    quiet = {"from": f"{now - timedelta(hours=1):%H}:00", "to": f"{now + timedelta(hours=8):%H}:00"}
    merge_preferences(sleeper, {"quietHours": quiet}, Source.PAGE)


def shipping_notices(customer: int, order: int) -> list[Fields]:
    """Return a message on each of these channels."""
    fields = {"subscriber": f"customer-{customer}", "topic": "shipping", "template": TEMPLATE}
    notice: Fields = {**fields, "variables": RawJson(f'{{"order":{order}}}')}
    return [
        notice | {"type": "sms"},
        notice | {"type": "push"},
        notice | {"type": "chat", "service": "slack"},
        notice | {"type": "feed"},
    ]
