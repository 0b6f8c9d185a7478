"""One send, and the outcomes that mean the same at every provider."""

from collections.abc import Callable, Mapping

from jobs.outcomes import (
    SERVER_BUSY,
    AccountFault,
    Call,
    Declined,
    Outage,
    Outcome,
    Postponed,
    Report,
    Throttled,
    TryLater,
    Unknown,
)
from notifykit.core import http
from notifykit.core.fields import Fields
from providers.adapters import BAD_KEY, POLICY_REFUSED, RATE_LIMITED, quota_spent
from providers.hosted.service import Answer, Service, scrubbed

JOB_ID = "delivery_id"
INVALID_EMAIL = "invalid_email"


def post(
    service: Service,
    credentials: Fields,
    path: str,
    payload: object,
    outcome_of: Callable[[Answer], Outcome],
    headers: Mapping[str, str] | None = None,
) -> tuple[Report, Answer | None]:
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
        return Report(outcome, (Call(outcome, status_code=answer.status, excerpt=excerpt),)), answer
    return Report(outcome, (Call(outcome),)), None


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
