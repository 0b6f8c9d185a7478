"""Calls to a provider's API. The key travels with each call, so nothing here is shared between tenants."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings

from jobs.outcomes import (
    SERVER_BUSY,
    AccountFault,
    AttemptResult,
    Call,
    Declined,
    Outage,
    Outcome,
    Postponed,
    Throttled,
    TryLater,
    Unknown,
)
from notifykit.core.api.fields import Fields, storable
from notifykit.core.errors import Refusal
from notifykit.core.net import http
from providers.base import BAD_KEY, POLICY_REFUSED, RATE_LIMITED, CredentialsRefused, ProviderUnreachable, quota_spent
from providers.credentials import MASK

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


# One send, and the outcomes that mean the same at every provider.

JOB_ID = "delivery_id"
INVALID_EMAIL = "invalid_email"


def post(
    service: Service,
    credentials: Fields,
    path: str,
    payload: object,
    outcome_of: Callable[[Answer], Outcome],
    headers: Mapping[str, str] | None = None,
) -> tuple[AttemptResult, Answer | None]:
    outcome: Outcome
    try:
        answer = service.exchange(credentials, "POST", path, payload, headers or {})
    except http.Shortage as error:
        outcome = Postponed(SERVER_BUSY, str(error))
    except http.ConnectFailed as error:
        outcome = Outage("unreachable", str(error))
    except http.ReplyLost as error:
        outcome = Unknown("no_reply", str(error))
    else:
        outcome = outcome_of(answer)
        excerpt = scrubbed(answer.reply.body[:4096].decode(errors="replace"), credentials)
        return AttemptResult(outcome, (Call(outcome, status_code=answer.status, excerpt=excerpt),)), answer
    return AttemptResult(outcome, (Call(outcome),)), None


def by_status(answer: Answer) -> Outcome:
    """For a reply whose body says nothing that we know. After any 5xx but 503, the email may have been taken."""
    match answer.status:
        case 429:
            return rate_limited(answer, http.retry_after(answer.reply))
        case 502:
            return Outage("provider_error", answer.reason, saw_message=True, maybe_sent=True)
        case 503:
            return unavailable(answer)
        case 504:
            return Unknown("provider_error", answer.reason)
        case 408 | 409 | 425:
            return TryLater("unavailable", answer.reason)
        case 413:
            return Declined("too_large", answer.reason)
        case 401 | 402 | 403 | 404 | 405 | 406 | 415 | 451:
            return AccountFault(BAD_KEY, answer.reason)
        case status if status >= 500:
            return provider_error(answer)
        case status if status >= 400:
            return Declined(POLICY_REFUSED, answer.reason)
        case status if status >= 300:
            return Outage("redirected", answer.reason)
        case _:
            return Unknown("unreadable_reply", f"{answer.reason}, but did not say that it took the email")


def unavailable(answer: Answer) -> Outage:
    after = http.retry_after(answer.reply)
    return Outage("unavailable", answer.reason, after, saw_message=not after)


def provider_error(answer: Answer) -> TryLater:
    return TryLater("provider_error", answer.reason, maybe_sent=True)


def rate_limited(answer: Answer, seconds: float | None) -> Throttled:
    return Throttled(RATE_LIMITED, answer.reason, seconds if seconds and seconds > 0 else None)


def out_of_quota(answer: Answer) -> Throttled:
    seconds = http.retry_after(answer.reply) or 0
    # A short wait is the rate limit's, which says nothing of when the quota comes back.
    return quota_spent(answer.reason, seconds if seconds > 60 else None)


def number_in(answer: Answer, header: str) -> int:
    text = answer.reply.headers.get(header, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else 0
