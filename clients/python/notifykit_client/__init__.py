"""A client for NotifyKit. Only `notifykit_client.django` needs anything beyond the standard library."""

from notifykit_client.client import NotifyKit
from notifykit_client.errors import ApiError, InvalidSignature, NotifyKitError, SpoolError, Unreachable
from notifykit_client.messages import Attachment, Chat, Email, Event, Feed, Push, Sms, Webhook
from notifykit_client.sending import Receipt, TriggerReceipt
from notifykit_client.signatures import verify_webhook
from notifykit_client.spool import Entry, Spool
from notifykit_client.steps import Step
from notifykit_client.subscriber_client import SubscriberClient
from notifykit_client.triggers import Trigger

__all__ = [
    "ApiError",
    "Attachment",
    "Chat",
    "Email",
    "Entry",
    "Event",
    "Feed",
    "InvalidSignature",
    "NotifyKit",
    "NotifyKitError",
    "Push",
    "Receipt",
    "Sms",
    "Spool",
    "SpoolError",
    "Step",
    "SubscriberClient",
    "Trigger",
    "TriggerReceipt",
    "Unreachable",
    "Webhook",
    "verify_webhook",
]
