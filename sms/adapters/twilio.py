"""Twilio's Programmable Messaging. Its library is large and slow to import, so only the tests use it."""

import hmac
import re
from base64 import b64encode
from collections.abc import Mapping
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from django.utils import timezone
from rest_framework.exceptions import ValidationError

from jobs.outcomes import Accepted, AttemptResult, Outcome
from notifykit.core.api.fields import Fields, Schema, SingleLineField, storable
from notifykit.core.net import http
from providers.base import Abilities, KeyField, ProviderUnreachable
from providers.events import base as events
from providers.events.base import Keyword, Meaning, Post, ProviderEvent
from providers.http import Body, Request, Response, text_at, trusts_responses, value_at
from recipients.subscribers.phones import phone_in
from sms.adapters.base import Cause, SmsAdapter
from sms.message import SenderField, Sms

MAX_CHARACTERS = 1600
MAX_FORM_FIELDS = 200
LOOK_UP_SECONDS = 3  # A STOP does not act until its look-up is over.
RETRIES = "#rc=3&rp=ct,rt,5xx"  # Without this after a URL, Twilio does not repeat a request that got a 5xx.
MESSAGE_SID = re.compile(r"(SM|MM)[0-9a-f]{32}")
SENDERS = ("from", "messagingServiceSid")

# https://www.twilio.com/docs/api/errors
CAUSES = {
    "21610": Cause.STOP,
    **dict.fromkeys(("21211", "21614", "30005", "30006"), Cause.NUMBER),
    **dict.fromkeys(("21602", "21617"), Cause.MESSAGE),
    "21408": Cause.COUNTRY,
    **dict.fromkeys(("21212", "21606", "21659", "21660", "30032", "30034"), Cause.SENDER),
    **dict.fromkeys(("20003", "21608", "30002"), Cause.ACCOUNT),
    **dict.fromkeys(("20429", "30001"), Cause.BUSY),
}


class SidField(SingleLineField):
    def __init__(self, prefix: str, **options: Any) -> None:
        super().__init__(**options)
        self.prefix = prefix

    def to_internal_value(self, data: object) -> str:
        if not re.fullmatch(self.prefix + "[0-9a-fA-F]{32}", sid := super().to_internal_value(data)):
            raise ValidationError(f"must be {self.prefix} and 32 hexadecimal digits")
        return sid


class TwilioFields(Schema):
    accountSid = SidField("AC", label="Account SID", help_text="The Twilio Console shows it under Account Info.")
    authToken = KeyField(label="Auth token", help_text="The account's own, because Twilio signs callbacks with it.")

    example = {"accountSid": "AC" + "0" * 32, "authToken": "your_auth_token", "from": "+12025550123"}

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {
            "from": SenderField(label="From", required=False, help_text="Your Twilio number, short code or name."),
            "messagingServiceSid": SidField(
                "MG", label="Messaging Service SID", required=False, help_text="In place of From."
            ),
        }

    def validate(self, attrs: Fields) -> Fields:
        if "from" not in attrs and "messagingServiceSid" not in attrs:
            raise ValidationError({"from": "is required, unless messagingServiceSid is given"})
        if "from" in attrs and "messagingServiceSid" in attrs:
            raise ValidationError({"messagingServiceSid": "cannot be given with from"})
        return attrs


class Twilio(SmsAdapter):
    type = "TWILIO"
    label = "Twilio"
    summary = "Sends from a number or a Messaging Service."
    schema = TwilioFields
    url = "https://api.twilio.com"
    causes = CAUSES
    start_words = ("START", "UNSTOP", "YES")
    inbound_fragment = RETRIES
    event_field = "authToken"
    event_noun = "auth token"
    event_summary = "Each message asks for its status, if this installation has a public HTTPS address."
    event_template = "sms/twilio_events.html"
    event_reply = Body(b"<Response/>", "text/xml")  # TwiML that sends no answer. Twilio logs JSON as an error.

    def auth_headers(self, credentials: Fields, request: Request) -> Mapping[str, str]:
        login = f"{credentials['accountSid']}:{credentials['authToken']}"
        return {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}

    def kept(self, old: Fields, given: Fields) -> Fields:
        changes_sender = any(name in given for name in SENDERS)
        return {name: value for name, value in old.items() if not (changes_sender and name in SENDERS)}

    @trusts_responses
    def check(self, credentials: Fields) -> Abilities:
        page = self.fetch(credentials, "GET", f"{messages_path(credentials)}.json?PageSize=1")
        if not isinstance(page["messages"], list):
            raise ProviderUnreachable("Twilio gave a reply that its API does not describe")
        return Abilities()

    def length_problem(self, text: str) -> str:
        length = len(text.encode("utf-16-le")) // 2
        if length <= MAX_CHARACTERS:
            return ""
        return f"Twilio takes at most {MAX_CHARACTERS:,} characters, and with each emoji as two this has {length:,}"

    def post_sms(self, credentials: Fields, sms: Sms, callback_url: str) -> AttemptResult:
        form = {
            "To": sms.to,
            "From": sms.sender or credentials.get("from"),
            "MessagingServiceSid": credentials.get("messagingServiceSid"),
            "Body": sms.text,
            "StatusCallback": callback_url and callback_url + RETRIES,
        }
        encoded = urlencode({name: value for name, value in form.items() if value}).encode()
        body = Body(encoded, "application/x-www-form-urlencoded")
        return self.post_message(credentials, sms, f"{messages_path(credentials)}.json", body)

    def error_code(self, response: Response) -> str:
        return code_in(response.data)

    def error_message(self, reply: http.Reply, data: object) -> str:
        message, code = text_at(data, "message"), code_in(data)
        return f"{message} (error {code})" if message and code else message

    def outcome_of(self, response: Response) -> Outcome:
        if response.ok and response.text("sid"):
            return Accepted(storable(response.text("sid"), 200))
        return super().outcome_of(response)

    def is_genuine(self, credentials: Fields, post: Post) -> bool:
        try:
            fields = "".join(name + value for name, value in sorted(set(form_in(post))))
        except ValueError:
            return False
        key, given = credentials["authToken"].encode(), post.header("x-twilio-signature").encode(errors="replace")
        texts = ((url + fields).encode(errors="replace") for url in signed_urls(post))
        return any(hmac.compare_digest(b64encode(hmac.digest(key, text, "sha1")), given) for text in texts)

    def parse_events(self, post: Post) -> list[ProviderEvent]:
        form = dict(form_in(post))
        status, code = form.get("MessageStatus", ""), form.get("ErrorCode", "")
        meaning: Meaning | None = {"sent": events.ACCEPTED, "delivered": events.DELIVERED}.get(status)
        detail = ""
        if status in ("failed", "undelivered"):
            meaning = self.failure_meaning(code, left_provider=status == "undelivered")
            detail = f"Twilio reports it as {status}" + (f", with error {code}" if code else "")
        to, sid = form.get("To", ""), form.get("MessageSid", "")
        return self.status_events(post, meaning, to, message_id=sid, at=None, detail=detail)

    def keywords_in(self, credentials: Fields, post: Post) -> list[Keyword]:
        form = dict(form_in(post))
        sid, number = form.get("MessageSid", ""), phone_in(form.get("From", ""))
        stops = self.is_stop(form.get("Body", ""), form.get("OptOutType", ""))
        if form.get("SmsStatus") != "received" or stops is None or not (number and MESSAGE_SID.fullmatch(sid)):
            return []
        return [Keyword(number, stops, f"{self.type}/{sid}", self.time_of(credentials, sid))]

    def time_of(self, credentials: Fields, sid: str) -> datetime:
        """Ask when an incoming message was sent, because its webhook does not say and may come late.

        With no answer, return when the webhook came. By default Twilio posts it only once, so it must not be refused.
        """
        arrived_at, path = timezone.now(), f"{messages_path(credentials)}/{sid}.json"
        try:
            message = self.exchange(credentials, "GET", path, None, {}, LOOK_UP_SECONDS).data
            created_at = events.parse_time(parsedate_to_datetime(text_at(message, "date_created")).isoformat())
        except (http.ConnectFailed, http.ReplyLost, ValueError, OverflowError):
            return arrived_at
        # Twilio drops the fraction of a second, which would put this before things that it followed.
        return min(arrived_at, created_at + timedelta(seconds=1))


def messages_path(credentials: Fields) -> str:
    return f"/2010-04-01/Accounts/{credentials['accountSid']}/Messages"


def code_in(data: object) -> str:
    return str(code) if isinstance(code := value_at(data, "code"), int) else ""


def form_in(post: Post) -> list[tuple[str, str]]:
    return parse_qsl(post.body.decode(), keep_blank_values=True, max_num_fields=MAX_FORM_FIELDS)


def signed_urls(post: Post) -> list[str]:
    """Return the post's URL with and without its port, because Twilio may sign either."""
    url = urlsplit(post.url)._replace(query=post.query)
    host = url.netloc.removesuffix(f":{url.port}")
    port = url.port or (443 if url.scheme == "https" else 80)
    return [url._replace(netloc=netloc).geturl() for netloc in (host, f"{host}:{port}")]
