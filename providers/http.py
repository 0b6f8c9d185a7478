"""The base of the adapters for providers with an HTTP API."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

from django.conf import settings

from jobs.outcomes import (
    PROXY_UNAVAILABLE,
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
from notifykit import environment
from notifykit.core.api.fields import Fields, storable
from notifykit.core.errors import Refusal
from notifykit.core.net import http
from providers.base import (
    BAD_KEY,
    MASK,
    POLICY_REFUSED,
    RATE_LIMITED,
    Adapter,
    CredentialsRefused,
    M,
    ProviderUnreachable,
    quota_spent,
)

JOB_ID = "delivery_id"  # The name of the job's id in a provider's metadata.
JSON = "application/json"
MAX_TEXT = 500
DOTTED_NAME = re.compile(r"\S+[.@]\w\S*")
# What comes of reading JSON that does not have the documented shape.
SHAPE_ERRORS = (AttributeError, LookupError, TypeError, ValueError, OverflowError)

Method = TypeVar("Method", bound=Callable[..., Any])


class Body(NamedTuple):
    """A payload that is already encoded, such as a form. Any other payload is sent as JSON."""

    content: bytes
    type: str


class Request(NamedTuple):
    """A call as it will be made, for an adapter to sign. `path` is the part of `url` after the base."""

    method: str
    url: str
    path: str
    body: Body


@dataclass(frozen=True)
class Response:
    """`data` is None unless the body is JSON. `message` is the provider's own explanation, if it gave one."""

    raw: http.Reply
    data: Any = field(repr=False)
    message: str
    reason: str

    @property
    def status(self) -> int:
        return self.raw.status

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def retry_after(self) -> float | None:
        return http.retry_after(self.raw)

    @property
    def words(self) -> str:
        """`message` in lower case, less the addresses and domains that it quotes, which could hold any word."""
        return DOTTED_NAME.sub("", self.message.lower())

    def text(self, name: str) -> str:
        return text_at(self.data, name)

    def header_number(self, name: str) -> int:
        text = self.raw.headers.get(name, "")
        return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else 0

    def require_ok(self) -> Any:
        """Return the data of a successful response, or raise a `Refusal`."""
        if not self.ok:
            raise self.refusal()
        return self.data

    def refusal(self, field: str = "") -> Refusal:
        # Only the provider's own word counts against a key: an error page may come from anything on the way.
        if self.message and 400 <= self.status < 500 and self.status not in (408, 429):
            return CredentialsRefused(self.reason, field=field)
        return ProviderUnreachable(self.reason)


class HttpAdapter(Adapter[M]):
    """Calls go to `url`, or to NOTIFYKIT_<TYPE>_URL. The key travels with each call, so tenants share nothing."""

    url = ""  # Left empty by an adapter whose host depends on the account. It overrides `account_url`.

    def __init__(self) -> None:
        self.url = settings.ENV.read(f"NOTIFYKIT_{self.type}_URL", environment.http_url, self.url).rstrip("/")

    def account_url(self, credentials: Fields) -> str:
        """Return the base URL for this account, where `url` is empty. Build it only from strictly validated fields."""
        return self.url

    def auth_headers(self, credentials: Fields, request: Request) -> Mapping[str, str]:
        return {"Authorization": f"Bearer {credentials['apiKey']}"}

    def error_message(self, reply: http.Reply, data: object) -> str:
        """Return the provider's own explanation from a reply. `data` is its JSON, which may have any shape."""
        return text_at(data, "message")

    def outcome_of(self, response: Response) -> Outcome:
        """Return what the response to a send means. A subclass matches the ones it knows, and leaves the rest here."""
        match response.status:
            case 429:
                return rate_limited(response)
            case 502:  # After any 5xx but 503, the message may have been taken.
                return Outage("provider_error", response.reason, saw_message=True, maybe_sent=True)
            case 503:
                return unavailable(response)
            case 504:
                return Unknown("provider_error", response.reason)
            case 408 | 409 | 425:
                return TryLater("unavailable", response.reason)
            case 413:
                return Declined("too_large", response.reason)
            case 401 | 402 | 403 | 404 | 405 | 406 | 415 | 451:
                return AccountFault(BAD_KEY, response.reason)
            case status if status >= 500:
                return provider_error(response)
            case status if status >= 400:
                return Declined(POLICY_REFUSED, response.reason)
            case status if status >= 300:
                return Outage("redirected", response.reason)
            case _:
                reason = f"{response.reason}, but did not say that it took the {self.channel}"
                return Unknown("unreadable_reply", reason)

    def result_of(self, response: Response, message: M) -> AttemptResult:
        """Return the result of a send. A subclass may add what the response says of single recipients."""
        return AttemptResult(self.outcome_of(response))

    def post_message(
        self,
        credentials: Fields,
        message: M,
        path: str,
        payload: object,
        headers: Mapping[str, str] | None = None,
        *,
        timeout: float | None = None,
    ) -> AttemptResult:
        """Make the call that sends a message. `timeout` is for a send that has already used some of its time."""
        outcome: Outcome
        try:
            response = self.exchange(credentials, "POST", path, payload, headers or {}, timeout)
        except http.Shortage as error:
            outcome = Postponed(SERVER_BUSY, str(error))
        except http.ProxyUnavailable as error:
            outcome = Postponed(PROXY_UNAVAILABLE, str(error))
        except http.ConnectFailed as error:
            outcome = Outage("unreachable", str(error))
        except http.ReplyLost as error:
            outcome = Unknown("no_reply", str(error))
        else:
            result = self.result_of(response, message)
            excerpt = self.scrubbed(response.raw.body[:4096].decode(errors="replace"), credentials)
            return replace(result, calls=(Call(result.outcome, status_code=response.status, excerpt=excerpt),))
        return AttemptResult(outcome, (Call(outcome),))

    def request(self, credentials: Fields, method: str, path: str, payload: object = None) -> Response:
        """Make any call but a send. Raise `ProviderUnreachable` if no response comes."""
        try:
            return self.exchange(credentials, method, path, payload, {})
        except (http.ConnectFailed, http.ReplyLost) as error:
            raise ProviderUnreachable(f"{self.label} could not be reached. {error}") from None

    def fetch(self, credentials: Fields, method: str, path: str, payload: object = None) -> Any:
        """Make a call that must succeed, and return its JSON."""
        return self.request(credentials, method, path, payload).require_ok()

    def exchange(
        self,
        credentials: Fields,
        method: str,
        path: str,
        payload: object,
        headers: Mapping[str, str],
        timeout: float | None = None,
    ) -> Response:
        request = Request(method, (self.url or self.account_url(credentials)) + path, path, to_body(payload))
        raw = http.request(
            method,
            request.url,
            headers={
                "Accept": JSON,
                "Content-Type": request.body.type,
                **self.auth_headers(credentials, request),
                **headers,
            },
            body=request.body.content,
            guarded=False,  # The address is the provider's or the operator's, never one that a tenant chose.
            timeout=timeout,
            repeatable=method in http.IDEMPOTENT_METHODS,  # Failover repeats an idempotent send, and logs that.
        )
        try:
            data = json.loads(raw.body)
        except (ValueError, RecursionError):
            data = None
        message = self.scrubbed(self.error_message(raw, data), credentials)
        reason = f"{self.label} answered {raw.status}" + (f": {message}" if message else "")
        return Response(raw, data, message, reason)

    def scrubbed(self, text: str, credentials: Fields) -> str:
        """Mask the secrets in a provider's text, which may repeat one, perhaps cut short."""
        for secret in self.secrets_in(credentials):
            if secret[:12] in text:
                text = re.sub(re.escape(secret[:12]) + r"[\w.+/=-]*", MASK, text.replace(secret, MASK))
        return storable(text, MAX_TEXT)


def to_body(payload: object) -> Body:
    if isinstance(payload, Body):
        return payload
    return Body(b"" if payload is None else json.dumps(payload, ensure_ascii=False).encode(), JSON)


def trusts_responses(method: Method) -> Method:
    """Let an adapter's method index a response freely. One with another shape raises `ProviderUnreachable`."""

    @wraps(method)
    def wrapper(adapter: Adapter[Any], *arguments: Any) -> Any:
        try:
            return method(adapter, *arguments)
        except SHAPE_ERRORS:
            raise ProviderUnreachable(f"{adapter.label} gave a reply that its API does not describe") from None

    return cast(Method, wrapper)


def unavailable(response: Response) -> Outage:
    return Outage("unavailable", response.reason, response.retry_after, saw_message=not response.retry_after)


def provider_error(response: Response) -> TryLater:
    return TryLater("provider_error", response.reason, maybe_sent=True)


def rate_limited(response: Response, *, or_after: float = 0) -> Throttled:
    seconds = response.retry_after or or_after
    return Throttled(RATE_LIMITED, response.reason, seconds if seconds > 0 else None)


def out_of_quota(response: Response) -> Throttled:
    seconds = response.retry_after or 0
    # A short wait is the rate limit's, which says nothing of when the quota comes back.
    return quota_spent(response.reason, seconds if seconds > 60 else None)


def value_at(data: object, *path: str) -> object:
    for name in path:
        data = data.get(name) if isinstance(data, dict) else None
    return data


def text_at(data: object, *path: str) -> str:
    return value if isinstance(value := value_at(data, *path), str) else ""


def list_at(data: object, *path: str) -> Collection[object]:
    return value if isinstance(value := value_at(data, *path), list) else ()
