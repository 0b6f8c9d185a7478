import logging
import os
from collections.abc import Sequence
from functools import cache
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend

from notifykit_client.client import NotifyKit
from notifykit_client.django.emails import emails_for
from notifykit_client.errors import ApiError, NotifyKitError
from notifykit_client.spool import Spool

logger = logging.getLogger("notifykit_client")


class EmailBackend(BaseEmailBackend):
    """Sends Django's email. `get_connection` can pass `url`, `api_key` and `spool` in place of the settings."""

    def __init__(
        self, fail_silently: bool = False, *, url: str = "", api_key: str = "", spool: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(fail_silently=fail_silently, **kwargs)
        self.client = client_for(url or required("NOTIFYKIT_URL"), api_key or required("NOTIFYKIT_API_KEY"))
        self.spool_path = setting("NOTIFYKIT_SPOOL") if spool is None else spool

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        sent = 0
        for message in email_messages:
            try:
                sent += self.send_one(message)
            except (NotifyKitError, ValueError) as error:
                if not self.fail_silently:
                    raise
                logger.warning("An email was not sent: %s", error)
        return sent

    def send_one(self, message: EmailMessage) -> bool:
        sender = spool_for(self.client, self.spool_path) if self.spool_path else self.client
        emails, refusals = emails_for(message), []
        for email in emails:
            try:
                sender.send(email)
            except ApiError as error:
                if not error.is_about_the_message:
                    raise
                refusals.append(error)  # One bad address among blind copies does not stop the others.
        if refusals:
            raise refusals[0]
        return bool(emails)


def get_spool() -> Spool:
    """Return the backend's spool. The first call in a process starts sending what an earlier process left."""
    return spool_for(EmailBackend().client, required("NOTIFYKIT_SPOOL"))


@cache
def client_for(url: str, api_key: str) -> NotifyKit:
    return NotifyKit(url, api_key)


@cache
def spool_for(client: NotifyKit, path: str) -> Spool:
    return Spool(client, path)


def setting(name: str) -> str:
    return str(getattr(settings, name, os.environ.get(name)) or "")


def required(name: str) -> str:
    if not (value := setting(name)):
        raise ImproperlyConfigured(f"Set {name}, in Django's settings or in the environment")
    return value
