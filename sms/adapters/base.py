"""What the SMS providers share: what their errors mean, and the keywords that people reply with."""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import replace
from enum import Enum, auto

from django.utils import timezone

from jobs.outcomes import (
    STOPPED,
    AccountFault,
    AttemptResult,
    Declined,
    Event,
    Outcome,
    RecipientOutcome,
    RecipientStatus,
    Rejected,
    SenderFault,
)
from notifykit.core.api.fields import Fields
from providers.base import BAD_KEY, SendIds, quota_spent
from providers.events import base as events
from providers.events.base import EventAdapter, Meaning, Post, ProviderEvent
from providers.health import SENDER_PROBLEM
from providers.http import JOB_ID, HttpAdapter, Response, rate_limited
from recipients.channel import NOT_SENT, REASONS_IN_WORDS
from recipients.suppressions.lists import Reason
from sms.message import CHANNEL, Sms

DEAD_NUMBER, INVALID_SMS, TOO_LONG = "recipient_refused", "message_refused", "too_long"
REPLIED_STOP = Rejected(STOPPED, NOT_SENT + REASONS_IN_WORDS[Reason.REPLIED_STOP])
STOP_WORDS = frozenset({"STOP", "STOPALL", "UNSUBSCRIBE", "CANCEL", "END", "QUIT", "REVOKE", "OPTOUT"})


class Cause(Enum):
    """What one of a provider's error codes is about."""

    STOP = auto()
    NUMBER = auto()  # It does not exist, or cannot get SMS.
    MESSAGE = auto()
    COUNTRY = auto()  # The account may not send there.
    SENDER = auto()
    ACCOUNT = auto()
    SPENT = auto()
    BUSY = auto()


class SmsAdapter(HttpAdapter[Sms], EventAdapter):
    """No SMS provider takes an idempotency key, so a call is never repeated within a try."""

    channel = CHANNEL
    takes_url_with_message = True
    causes: dict[str, Cause]
    start_words: Collection[str] = ("START", "UNSTOP")
    inbound_fragment = ""  # Follows the event URL where the tenant pastes it.

    @abstractmethod
    def length_problem(self, text: str) -> str:
        """Return why the provider would refuse a text as too long, or an empty string."""

    @abstractmethod
    def post_sms(self, credentials: Fields, sms: Sms, callback_url: str) -> AttemptResult:
        """Make the call. If there is a `callback_url`, ask for the message's status there."""

    @abstractmethod
    def error_code(self, response: Response) -> str:
        """Return the provider's code for an error, or an empty string."""

    def send(self, credentials: Fields, sms: Sms, ids: SendIds) -> AttemptResult:
        if problem := self.length_problem(sms.text):
            return AttemptResult(Declined(TOO_LONG, problem))
        # The URL names the job, because a callback may come before the reply that gives the message's id.
        callback_url = ids.events_url and f"{ids.events_url}?{JOB_ID}={ids.job}"
        started = timezone.now()
        result = self.post_sms(credentials, sms, callback_url)
        if result.outcome == REPLIED_STOP:  # Dated from before the call, so that a START during it is the newer.
            return replace(result, calls=tuple(replace(call, at=started) for call in result.calls))
        return result

    def result_of(self, response: Response, sms: Sms) -> AttemptResult:
        return result_for(self.outcome_of(response), sms.to)

    def outcome_of(self, response: Response) -> Outcome:
        # STOP and a dead number are `Rejected`, which no other provider is asked to try.
        match self.causes.get(self.error_code(response)) if 400 <= response.status < 500 else None:
            case Cause.STOP:
                return REPLIED_STOP
            case Cause.NUMBER:
                return Rejected(DEAD_NUMBER, response.reason)
            case Cause.MESSAGE:
                return Rejected(INVALID_SMS, response.reason)
            case Cause.COUNTRY:  # As the account's fault, it would hold the messages for other countries too.
                return Declined("country_refused", response.reason)
            case Cause.SENDER:
                return SenderFault(SENDER_PROBLEM, response.reason)
            case Cause.ACCOUNT:
                return AccountFault(BAD_KEY, response.reason)
            case Cause.SPENT:
                return quota_spent(response.reason)
            case Cause.BUSY:
                return rate_limited(response)
            case _:
                return super().outcome_of(response)

    def failure_meaning(self, code: str, *, left_provider: bool) -> Meaning:
        """Return what a callback about a message that did not arrive means."""
        cause = self.causes.get(code)
        if cause is Cause.STOP:
            return events.dropped(Reason.REPLIED_STOP)
        if cause is Cause.NUMBER:
            return events.HARD_BOUNCE
        return events.FAILED if left_provider and cause is None else events.NOT_SENT

    def status_events(
        self, post: Post, meaning: Meaning | None, to: str, *, message_id: str, at: object, detail: str
    ) -> list[ProviderEvent]:
        if not (meaning and message_id):
            return []
        if meaning.suppress == Reason.REPLIED_STOP:
            detail = REASONS_IN_WORDS[Reason.REPLIED_STOP]
        key, metadata = f"{message_id}/{meaning.type}/{meaning.suppress}", {JOB_ID: post.parameter(JOB_ID)}
        return self.events_for(meaning, to, key=key, at=at, metadata=metadata, message_id=message_id, detail=detail)

    def is_stop(self, text: str, verdict: str) -> bool | None:
        """Return True for a STOP, False for a START and None for other text. `verdict` is the provider's, if any."""
        word = verdict.upper() or "".join(filter(str.isalnum, text)).upper()
        if word in STOP_WORDS:
            return True
        return False if word in self.start_words else None


def result_for(outcome: Outcome, to: str) -> AttemptResult:
    """Return an outcome with what it says of the recipient."""
    if outcome == REPLIED_STOP:
        recipient = RecipientOutcome(to, RecipientStatus.SUPPRESSED, REPLIED_STOP.reason)
        event = Event("failed", to, "replied-stop", REPLIED_STOP.reason)
    elif isinstance(outcome, Rejected) and outcome.code == DEAD_NUMBER:
        recipient = RecipientOutcome(to, RecipientStatus.BOUNCED, outcome.reason)
        event = Event("bounced", to, "dead-number", outcome.reason)
    else:
        return AttemptResult(outcome)
    return AttemptResult(outcome, events=(event,), recipients=(recipient,))
