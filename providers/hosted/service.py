"""Calls to a provider's API. The key travels with each call, so nothing here is shared between tenants."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings

from notifykit.core import http
from notifykit.core.errors import Refusal
from notifykit.core.fields import Fields, storable
from providers.adapters import CredentialsRefused, ProviderUnreachable
from providers.hosted.credentials import MASK

JSON = {"Accept": "application/json", "Content-Type": "application/json"}
MAX_TEXT = 500
# What comes of reading JSON that does not have the documented shape.
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, OverflowError)


@dataclass(frozen=True)
class Answer:
    """`data` is None unless the body is JSON. `message` is the provider's own explanation, if it gave one."""

    reply: http.Reply
    data: Any = field(repr=False)
    message: str
    reason: str

    @property
    def status(self) -> int:
        return self.reply.status

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def text(self, name: str) -> str:
        return text_at(self.data, name)

    def expect(self) -> Any:
        if not self.ok:
            raise self.refusal()
        return self.data

    def refusal(self, field: str = "") -> Refusal:
        """Only the provider's own word counts against a key: an error page may come from anything on the way."""
        if self.message and 400 <= self.status < 500 and self.status not in (408, 429):
            return CredentialsRefused(self.reason, field=field)
        return ProviderUnreachable(self.reason)


@dataclass(frozen=True)
class Service:
    name: str
    url_setting: str
    authorize: Callable[[Fields], Mapping[str, str]]
    explain: Callable[[Any], str]

    def exchange(
        self, credentials: Fields, method: str, path: str, payload: object, headers: Mapping[str, str]
    ) -> Answer:
        reply = http.request(
            method,
            getattr(settings, self.url_setting) + path,
            headers={**JSON, **self.authorize(credentials), **headers},
            body=b"" if payload is None else json.dumps(payload, ensure_ascii=False).encode(),
            guarded=False,  # The address is the operator's choice, not a tenant's.
            repeatable=method in http.IDEMPOTENT_METHODS,  # Failover repeats an idempotent send, and logs that.
        )
        try:
            data = json.loads(reply.body)
        except (ValueError, RecursionError):
            data = None
        message = scrubbed(self.explain(data), credentials)
        reason = f"{self.name} answered {reply.status}" + (f": {message}" if message else "")
        return Answer(reply, data, message, reason)

    def ask(self, credentials: Fields, method: str, path: str, payload: object = None) -> Answer:
        """For every call but a send."""
        try:
            return self.exchange(credentials, method, path, payload, {})
        except (http.ConnectFailed, http.ReplyLost) as error:
            raise ProviderUnreachable(f"{self.name} could not be reached. {error}") from None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Decorates a function that takes the shape of a reply on trust."""
        try:
            yield
        except MISSHAPEN:
            raise ProviderUnreachable(f"{self.name} gave a reply that its API does not describe") from None


def bearer(credentials: Fields) -> dict[str, str]:
    return {"Authorization": f"Bearer {credentials['apiKey']}"}


def value_at(data: object, *path: str) -> object:
    for name in path:
        data = data.get(name) if isinstance(data, dict) else None
    return data


def text_at(data: object, *path: str) -> str:
    return value if isinstance(value := value_at(data, *path), str) else ""


def list_at(data: object, *path: str) -> Collection[object]:
    return value if isinstance(value := value_at(data, *path), list) else ()


def scrubbed(text: str, credentials: Fields) -> str:
    """A reply may repeat a secret, perhaps cut short."""
    for secret in credentials.values():
        if secret and secret[:12] in text:
            text = re.sub(re.escape(secret[:12]) + r"[\w.+/=-]*", MASK, text.replace(secret, MASK))
    return storable(text, MAX_TEXT)
