"""One request to a URL that a tenant chose, through the address guard, and whose fault it is if that fails."""

from collections.abc import Callable, Collection, Mapping

from jobs import outcomes
from jobs.excerpts import excerpt, secrets_in
from jobs.outcomes import Call, Failure, Outage, Outcome, Postponed, Rejected, Scope, Throttled, TryLater, Unknown
from notifykit.core.net import http

MAX_REPLY_BYTES = 64 * 1024  # Far more than the excerpt: a connection can be used again only if its reply was read.
WORTH_RETRYING = {408, 409, 425}

# Returns what a reply means. It is also given the secrets to mask in anything that it quotes.
Judge = Callable[[http.Reply, list[str]], Outcome]


def call_url(
    method: str, url: str, *, headers: Mapping[str, str], body: bytes, judge: Judge, hiding: Collection[str] = ()
) -> Call:
    """Make the request. The reply's excerpt shows neither the URL's path and query, nor the values in `hiding`."""
    try:
        reply = http.request(method, url, headers=headers, body=body, max_bytes=MAX_REPLY_BYTES)
    except http.Blocked as error:
        return Call(Rejected(outcomes.BLOCKED_ADDRESS, str(error)))
    except http.BadCertificate as error:
        return Call(Outage("bad_certificate", str(error)))
    except http.Shortage as error:
        return Call(Postponed(outcomes.SERVER_BUSY, str(error)))
    except http.ProxyUnavailable as error:
        return Call(Postponed(outcomes.PROXY_UNAVAILABLE, str(error)))
    except http.ConnectFailed as error:
        return Call(Outage("unreachable", str(error)))
    except http.ReplyLost as error:
        return Call(Unknown("no_reply", str(error), scope=Scope.PATH_OR_MORE))
    secrets = [*hiding, *secrets_in(url)]
    return Call(judge(reply, secrets), status_code=reply.status, excerpt=excerpt(reply.body, hiding=secrets))


def failure_of(reply: http.Reply, secrets: Collection[str]) -> Failure:
    """Return the failure that a status of 300 or more means at any server."""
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
