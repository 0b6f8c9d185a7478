"""A webhook's stored form, and one attempt at sending it.

The body is a line of JSON and then the payload. Header values are the secret part. A URL often holds a token too, but
its tenant sees it again, so it is the private part. An event holds only its endpoint's id, because it goes to whatever
URL the endpoint has when it is sent. Its private part is its type, which lists show.
"""

import json
import time
from dataclasses import dataclass, field, replace
from uuid import UUID

from jobs.calls import call_url, failure_of
from jobs.channels import Allowlist, Message
from jobs.excerpts import MASK
from jobs.models import destination_of
from jobs.outcomes import Accepted, Call, Outcome, Scope
from notifykit.core.api.fields import Fields
from notifykit.core.net import http
from notifykit.core.net.guard import Target, parse_url
from webhooks.signing import signature_headers


@dataclass(frozen=True, slots=True)
class Webhook:
    url: str = field(repr=False)
    method: str
    headers: dict[str, str] = field(repr=False)
    payload: bytes


@dataclass(frozen=True, slots=True)
class Parcel:
    job_id: UUID
    webhook: Webhook
    signing_secrets: tuple[str, ...] = field(repr=False)
    endpoint_id: UUID | None = None
    allowlist: Allowlist | None = None  # For an event, whose URL can change after the engine has checked it.


def to_message(fields: Fields) -> Message:
    target, headers = fields["url"], fields["headers"]
    payload = fields["payload"].text if "payload" in fields else ""
    head = json.dumps({"origin": str(target.origin), "method": fields["method"], "headers": list(headers)})
    return Message(
        destination=str(target.origin),
        body=f"{head}\n{payload}".encode(),
        path=path_of(target),
        private=target.url.encode(),
        secret=json.dumps(list(headers.values())).encode() if headers else b"",
    )


def path_of(target: Target) -> str:
    return target.path.partition("?")[0]


def is_listed(url: str, allowlist: Allowlist) -> bool:
    origin = parse_url(url).origin
    host = origin.bracketed_host.removesuffix(".")
    return host in allowlist or f"{host}:{origin.port}" in allowlist


def for_endpoint(endpoint_id: UUID, event_type: str, payload: str) -> Message:
    head = json.dumps({"endpoint": str(endpoint_id)})
    return Message(
        destination=destination_of(endpoint_id), body=f"{head}\n{payload}".encode(), private=event_type.encode()
    )


def to_webhook(body: bytes, private: bytes, secret: bytes | None) -> Webhook:
    """Decode a stored webhook. Header values are masked if `secret` is None, and the path if `private` is empty."""
    line, _, payload = body.partition(b"\n")
    head = json.loads(line)
    if "endpoint" in head:
        return Webhook(destination_of(head["endpoint"]), "POST", {}, payload)
    names = head["headers"]
    values = json.loads(secret) if names and secret is not None else [MASK] * len(names)
    url = private.decode() or f"{head['origin']}/{MASK}"
    return Webhook(url, head["method"], dict(zip(names, values, strict=True)), payload)


def attempt(parcel: Parcel) -> Call:
    webhook = parcel.webhook
    headers = http.with_defaults(webhook.headers, {"Content-Type": "application/json"} if webhook.payload else {})
    headers |= signature_headers(str(parcel.job_id), int(time.time()), webhook.payload, parcel.signing_secrets)
    secrets = webhook.headers.values()
    return call_url(webhook.method, webhook.url, headers=headers, body=webhook.payload, judge=judge, hiding=secrets)


def judge(reply: http.Reply, secrets: list[str]) -> Outcome:
    # A reply speaks only for its URL: many accounts share one host at Slack or Zapier.
    return Accepted() if reply.status < 300 else replace(failure_of(reply, secrets), scope=Scope.PATH_OR_MORE)
