"""The client: the calls that send, and a resource for each other group of calls."""

from collections.abc import Iterable

from notifykit_client.errors import ApiError
from notifykit_client.messages import Event, Message
from notifykit_client.resources.account import Account
from notifykit_client.resources.campaigns import Campaigns
from notifykit_client.resources.configuration import Configuration
from notifykit_client.resources.devices import Devices
from notifykit_client.resources.domains import Domains
from notifykit_client.resources.endpoints import Endpoints
from notifykit_client.resources.erasures import Erasures
from notifykit_client.resources.event_types import EventTypes
from notifykit_client.resources.inbox import Inbox
from notifykit_client.resources.jobs import Jobs
from notifykit_client.resources.keys import Keys
from notifykit_client.resources.layouts import Layouts
from notifykit_client.resources.lists import Lists
from notifykit_client.resources.operations import Operations
from notifykit_client.resources.pauses import Pauses
from notifykit_client.resources.portal import Portal
from notifykit_client.resources.providers import Providers
from notifykit_client.resources.runs import Runs, Triggers
from notifykit_client.resources.service import Service
from notifykit_client.resources.signing_secret import SigningSecret
from notifykit_client.resources.subscribers import Subscribers
from notifykit_client.resources.suppressions import Suppressions
from notifykit_client.resources.templates import Templates
from notifykit_client.resources.topics import Topics
from notifykit_client.resources.workflows import Workflows
from notifykit_client.sending import (
    Receipt,
    TriggerReceipt,
    receipts_in,
    request_for,
    request_for_batch,
    request_for_event,
    request_for_trigger,
)
from notifykit_client.transport import Transport
from notifykit_client.triggers import Trigger


class NotifyKit:
    def __init__(self, url: str, api_key: str, *, timeout: float = 30, retries: int = 4) -> None:
        self.transport = transport = Transport(url, api_key, timeout=timeout, retries=retries)
        self.account = Account(transport)
        self.campaigns = Campaigns(transport)
        self.configuration = Configuration(transport)
        self.devices = Devices(transport)
        self.domains = Domains(transport)
        self.endpoints = Endpoints(transport)
        self.erasures = Erasures(transport)
        self.event_types = EventTypes(transport)
        self.inbox = Inbox(transport)
        self.jobs = Jobs(transport)
        self.keys = Keys(transport)
        self.layouts = Layouts(transport)
        self.lists = Lists(transport)
        self.operations = Operations(transport)
        self.pauses = Pauses(transport)
        self.portal = Portal(transport)
        self.providers = Providers(transport)
        self.runs = Runs(transport)
        self.service = Service(transport)
        self.signing_secret = SigningSecret(transport)
        self.subscribers = Subscribers(transport)
        self.suppressions = Suppressions(transport)
        self.templates = Templates(transport)
        self.topics = Topics(transport)
        self.triggers = Triggers(transport)
        self.workflows = Workflows(transport)

    def send(self, message: Message) -> Receipt:
        """Send an `Email`, an `Sms`, a `Push`, a `Chat`, a `Feed` or a `Webhook`."""
        try:
            return receipts_in(self.transport.call("POST", *request_for(message)))[0]
        except ApiError as error:
            if error.code == "duplicate" and error.job_id:
                return Receipt(error.job_id, duplicate=True)
            raise

    def publish(self, event: Event) -> list[Receipt]:
        """Publish an event, and return a receipt for each endpoint that gets it. There may be none."""
        return receipts_in(self.transport.call("POST", *request_for_event(event)))

    def trigger(self, trigger: Trigger) -> TriggerReceipt:
        """Trigger a workflow. Its runs are made in the background."""
        reply = self.transport.call("POST", *request_for_trigger(trigger))
        return TriggerReceipt(reply.data["triggerId"], reply.replayed)

    def send_batch(self, messages: Iterable[Message], *, idempotency_key: str | None = None) -> list[Receipt]:
        """Send up to 1,000 messages. All are accepted or none."""
        return receipts_in(self.transport.call("POST", *request_for_batch(messages, idempotency_key)))
