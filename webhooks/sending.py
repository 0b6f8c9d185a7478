"""One attempt at a webhook, and what its reply means."""

import time
from dataclasses import dataclass, field, replace
from uuid import UUID

from jobs.outcomes import (
    SERVER_BUSY,
    Accepted,
    Call,
    Failure,
    Outage,
    Postponed,
    Rejected,
    Scope,
    Throttled,
    TryLater,
    Unknown,
)
from notifykit.core import http
from webhooks.excerpts import excerpt, secrets_in
from webhooks.messages import Webhook
from webhooks.signatures import signature_headers

MAX_REPLY_BYTES = 64 * 1024  # Far more than the excerpt: a connection can be used again only if its reply was read.
WORTH_RETRYING = {408, 409, 425}


@dataclass(frozen=True, slots=True)
class Parcel:
    job_id: UUID
    webhook: Webhook
    signing_secrets: tuple[str, ...] = field(repr=False)
    endpoint_id: UUID | None = None


def attempt(parcel: Parcel) -> Call:
    webhook = parcel.webhook
    headers = http.with_defaults(webhook.headers, {"Content-Type": "application/json"} if webhook.payload else {})
    headers |= signature_headers(str(parcel.job_id), int(time.time()), webhook.payload, parcel.signing_secrets)
    try:
        reply = http.request(
            webhook.method, webhook.url, headers=headers, body=webhook.payload, max_bytes=MAX_REPLY_BYTES
        )
    except http.Blocked as error:
        return Call(Rejected("blocked_address", str(error)))
    except http.BadCertificate as error:
        return Call(Outage("bad_certificate", str(error)))
    except http.Shortage as error:
        return Call(Postponed(SERVER_BUSY, str(error)))
    except http.ConnectFailed as error:
        return Call(Outage("unreachable", str(error)))
    except http.ReplyLost as error:
        return Call(Unknown("no_reply", str(error), scope=Scope.PATH_OR_MORE))
    secrets = [*webhook.headers.values(), *secrets_in(webhook.url)]
    # A reply speaks only for its URL: many accounts share one host at Slack or Zapier.
    outcome = Accepted() if reply.status < 300 else replace(failure_of(reply, secrets), scope=Scope.PATH_OR_MORE)
    return Call(outcome, status_code=reply.status, excerpt=excerpt(reply.body, hiding=secrets))


def failure_of(reply: http.Reply, secrets: list[str]) -> Failure:
    code, reason, after = f"http_{reply.status}", f"The receiver answered {reply.status}", http.retry_after(reply)
    if reply.status < 400:
        location = excerpt(reply.headers.get("location", "").encode("latin-1"), hiding=secrets)
        return Rejected(code, f"{reason}, pointing to {location or 'no Location'}. Redirects are not followed")
    if reply.status == 429:
        return Throttled(code, reason, after)
    if reply.status in (502, 503):
        return Outage(code, reason, after, saw_message=not after)
    if reply.status >= 500 or reply.status in WORTH_RETRYING:
        return TryLater(code, reason, after)
    return Rejected(code, reason)
