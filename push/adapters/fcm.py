"""Firebase Cloud Messaging, through its HTTP v1 API."""

import json
import re
import time
from collections.abc import Mapping
from math import inf

from django.conf import settings
from rest_framework.exceptions import ValidationError

from jobs import backoff
from jobs.options import Priority
from jobs.outcomes import Accepted, AccountFault, AttemptResult, Call, Declined, Deferred, Outcome, Rejected
from notifykit.core.api.fields import Fields, Schema
from notifykit.core.net import http
from notifykit.core.net.sockets import Deadline
from providers.base import RATE_LIMITED, Abilities, CredentialsRefused, ProviderUnreachable, SendIds
from providers.http import HttpAdapter, Request, Response, list_at, rate_limited, text_at, value_at
from providers.oauth import GoogleServiceAccount, NoToken, ServiceAccountField, Token, tokens
from push.message import CHANNEL, DEAD, WRONG_KEY, Push
from push.targets import FCM

SCOPE = "https://www.googleapis.com/auth/firebase.messaging"
PROJECT_ID = re.compile(r"[a-z][a-z0-9-]{4,28}[a-z0-9]")  # It becomes part of a URL.
QUOTA_SECONDS = 60
APNS_KEY_REFUSED = "THIRD_PARTY_AUTH_ERROR"


class FcmCredentials(Schema):
    serviceAccount = ServiceAccountField(
        label="Service account key", help_text="The JSON key file from Firebase's Project settings, Service accounts."
    )

    def validate_serviceAccount(self, key_file: str) -> str:
        if not PROJECT_ID.fullmatch(json.loads(key_file).get("project_id", "")):
            raise ValidationError("needs a project_id of 6 to 30 lower-case letters, digits and dashes")
        return key_file


class Fcm(HttpAdapter[Push]):
    """A call's credentials also have its `accessToken` and `deviceToken`, so that replies are cleared of those too."""

    channel = CHANNEL
    type = FCM
    label = "Firebase Cloud Messaging"
    summary = "Push to Android and iOS apps, with a service account of your Firebase project."
    schema = FcmCredentials
    url = "https://fcm.googleapis.com"
    has_envelope = True

    def check(self, credentials: Fields) -> Abilities:
        try:
            token = access_token(credentials, Deadline(settings.SEND_TIMEOUT_SECONDS))
        except NoToken as error:
            refusal = CredentialsRefused if isinstance(error.failure, AccountFault) else ProviderUnreachable
            raise refusal(error.failure.reason) from None
        trial = {"validate_only": True, "message": {"topic": "notifykit-check", "notification": {"title": "Check"}}}
        self.fetch(credentials | {"accessToken": token.value}, "POST", send_path(credentials), trial)
        return Abilities()

    def send(self, credentials: Fields, push: Push, ids: SendIds) -> AttemptResult:
        deadline, payload = Deadline(settings.SEND_TIMEOUT_SECONDS), {"message": message_of(push)}

        def post(token: Token) -> AttemptResult:
            secrets = credentials | {"accessToken": token.value, "deviceToken": push.target.token}
            seconds = deadline.end - time.monotonic()
            return self.post_message(secrets, push, send_path(credentials), payload, timeout=seconds)

        try:
            result = post(token := access_token(credentials, deadline))
            if result.calls[0].status_code == 401 and APNS_KEY_REFUSED not in result.calls[0].excerpt:
                return post(access_token(credentials, deadline, newer_than=token.fetched_at))
        except NoToken as error:
            return AttemptResult(error.failure, (Call(error.failure),))
        return result

    def auth_headers(self, credentials: Fields, request: Request) -> Mapping[str, str]:
        return {"Authorization": f"Bearer {credentials['accessToken']}"}

    def secrets_in(self, credentials: Fields) -> list[str]:
        of_call = (credentials.get(name, "") for name in ("accessToken", "deviceToken"))
        return [*super().secrets_in(credentials), *(secret for secret in of_call if len(secret) > 8)]

    def error_message(self, reply: http.Reply, data: object) -> str:
        return ": ".join(filter(None, (error_code(data), text_at(data, "error", "message"))))

    def outcome_of(self, response: Response) -> Outcome:
        # https://firebase.google.com/docs/reference/fcm/rest/v1/ErrorCode
        match response.status, error_code(response.data):
            case 200, _ if name := response.text("name"):
                return Accepted(name)
            case 404, "UNREGISTERED":
                return Rejected(DEAD, response.reason)
            case 403, "SENDER_ID_MISMATCH":
                return Declined(WRONG_KEY, response.reason)
            case 400, _ if response.message:  # A malformed token gets the same code as a bad message, so it is kept.
                return Rejected("message_refused", response.reason)
            case 429, _ if "device" in response.words:  # One device's own rate, and not the project's.
                return Deferred(RATE_LIMITED, response.reason)
            case 429, _:
                return rate_limited(response, or_after=backoff.scaled(QUOTA_SECONDS).total_seconds())
            case _:
                return super().outcome_of(response)


def access_token(credentials: Fields, deadline: Deadline, *, newer_than: float = -inf) -> Token:
    return tokens.get(GoogleServiceAccount(credentials["serviceAccount"], SCOPE), deadline, newer_than=newer_than)


def send_path(credentials: Fields) -> str:
    return f"/v1/projects/{json.loads(credentials['serviceAccount'])['project_id']}/messages:send"


def error_code(data: object) -> str:
    codes = (text_at(detail, "errorCode") for detail in list_at(value_at(data, "error"), "details"))
    return next(filter(None, codes), "")


def message_of(push: Push) -> Fields:
    """Return FCM's message, with the same options for each platform that the token may be on."""
    ttl, can_wait = push.ttl, push.current_attempt.priority == Priority.LOW
    android: Fields = {"ttl": f"{ttl}s", "priority": "NORMAL" if can_wait else "HIGH"}
    apple = {"apns-expiration": str(int(time.time()) + ttl), "apns-priority": "5" if can_wait else "10"}
    web: Fields = {"headers": push.web_headers()}
    if push.collapse_key:
        android |= {"collapse_key": push.collapse_key, "notification": {"tag": push.collapse_key}}
        apple["apns-collapse-id"] = push.collapse_key
    if push.url.startswith("https://"):  # FCM refuses any other link.
        web["fcm_options"] = {"link": push.url}
    return {
        "token": push.target.token,
        **push.for_app(),
        "android": android,
        "apns": {"headers": apple},
        "webpush": web,
    }
