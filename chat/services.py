"""Slack, Discord and Teams: each one's hosts and limits, its request, and whose fault its refusals are."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from chat.formatting import discord_payload, slack_payload, teams_payload
from jobs.calls import call_url, failure_of
from jobs.excerpts import excerpt
from jobs.outcomes import Accepted, AccountFault, Call, Outcome, Rejected, Temporary, Unknown
from notifykit.core.api.fields import Fields
from notifykit.core.net import http
from notifykit.core.net.guard import parse_url
from notifykit.core.rates import Rate
from recipients.subscribers.rooms import without_wait

ROOM_GONE = "room_gone"
ROOM_REFUSED = "room_refused"
ABOUT_THE_ROOM = (401, 403, 404, 410)
ERROR_CODE = re.compile(r"\w{1,60}", re.ASCII)
HEADERS = {"Content-Type": "application/json; charset=utf-8"}


class Service(ABC):
    """A chat service. `gone`, `refusing` and `uncertain` list its own error codes, where a status says too little."""

    name: str
    label: str
    domains: tuple[str, ...]
    rate: Rate  # For one room.
    max_size: int
    size_unit = "characters once it is escaped"
    gone: tuple[str, ...]  # The URL no longer leads to a room.
    refusing: tuple[str, ...] = ()  # The room takes nothing until its owner changes something.
    uncertain: tuple[str, ...] = ()  # The message may have been posted.

    @abstractmethod
    def payload(self, text: str) -> Fields: ...

    @abstractmethod
    def size(self, text: str) -> int:
        """Return how much of `max_size` a text takes."""

    @abstractmethod
    def error_code(self, reply: http.Reply) -> str: ...

    def request_url(self, url: str) -> str:
        return url

    def message_id(self, reply: http.Reply) -> str:
        return ""

    def retry_after(self, reply: http.Reply) -> float | None:
        return http.retry_after(reply)

    def body(self, text: str) -> bytes:
        return json.dumps(self.payload(text), ensure_ascii=False, separators=(",", ":")).encode()

    def post(self, url: str, text: str) -> Call:
        return call_url("POST", self.request_url(url), headers=HEADERS, body=self.body(text), judge=self.judge)

    def judge(self, reply: http.Reply, secrets: list[str]) -> Outcome:
        if reply.status < 300:
            return Accepted(self.message_id(reply))
        code, answered = self.error_code(reply), f"{self.label} answered {reply.status}"
        if reply.status < 400:  # Its Location is left out, because that may be the room's new URL.
            return Rejected(f"http_{reply.status}", f"{answered}. Redirects are not followed, so check the URL")
        if ERROR_CODE.fullmatch(code):
            answered += f" ({excerpt(code.encode(), hiding=secrets)})"
        if code in self.uncertain:
            return Unknown(f"http_{reply.status}", answered)
        if code in self.gone and reply.status < 500:
            return Rejected(ROOM_GONE, f"{answered}. The room or its webhook is gone, so it has been suppressed")
        if code in self.refusing or reply.status in ABOUT_THE_ROOM:
            return AccountFault(ROOM_REFUSED, f"{answered}. Check the URL, and that its webhook may post")
        failure = replace(failure_of(reply, secrets), reason=answered)
        return replace(failure, after=self.retry_after(reply)) if isinstance(failure, Temporary) else failure


class Slack(Service):
    name, label = "slack", "Slack"
    domains = ("hooks.slack.com", "hooks.slack-gov.com")
    rate = Rate(3, 3)  # One a second, with short bursts.
    max_size = 4000
    gone = (
        *("channel_is_archived", "channel_not_found", "user_not_found", "invalid_token"),
        *("no_service", "no_service_id", "no_active_hooks", "no_team", "team_disabled"),
    )
    uncertain = ("rollup_error",)

    def payload(self, text: str) -> Fields:
        return slack_payload(text)

    def size(self, text: str) -> int:
        return len(self.payload(text)["text"])

    def error_code(self, reply: http.Reply) -> str:
        return reply.body.decode(errors="replace").strip()


class Discord(Service):
    name, label = "discord", "Discord"
    domains = ("discord.com", "discordapp.com")
    rate = Rate(5, 10)  # It keeps to both of Discord's limits: 5 in 2 seconds, and 30 a minute.
    max_size = 2000
    gone = ("10015", "10003", "50027")  # An unknown webhook, an unknown channel or thread, and an invalid token.

    def payload(self, text: str) -> Fields:
        return discord_payload(text)

    def size(self, text: str) -> int:
        return len(self.payload(text)["content"])

    def error_code(self, reply: http.Reply) -> str:
        return str(member_of(reply, "code") or "")

    def request_url(self, url: str) -> str:
        """Ask Discord to answer only once it has saved the message. Otherwise a lost one succeeds too."""
        target = parse_url(url)
        path = without_wait(target.path)
        return f"{target.origin}{path}{'&' if '?' in path else '?'}wait=true"

    def message_id(self, reply: http.Reply) -> str:
        found = member_of(reply, "id")
        return found if isinstance(found, str) and found.isdecimal() else ""

    def retry_after(self, reply: http.Reply) -> float | None:
        in_header, in_body = http.retry_after(reply), member_of(reply, "retry_after")
        if isinstance(in_body, int | float) and in_body > (in_header or 0):
            return in_body
        return in_header


class Teams(Service):
    name, label = "teams", "Teams"
    domains = ("api.powerplatform.com", "logic.azure.com")
    rate = Rate(4, 1)
    max_size = 20_000  # Its limit is 28 KB, but a flow adds to the card, and then fails unseen.
    size_unit = "bytes as a card"
    gone = ("WorkflowNotFound",)
    refusing = ("WorkflowTriggerIsNotEnabled",)

    def payload(self, text: str) -> Fields:
        return teams_payload(text)

    def size(self, text: str) -> int:
        return len(self.body(text))

    def error_code(self, reply: http.Reply) -> str:
        return str(member_of(reply, "error", "code") or "")


SERVICES = {service.name: service for service in (Slack(), Discord(), Teams())}


def service_at(host: str) -> Service | None:
    dotted = f".{host.removesuffix('.')}"
    return next((each for each in SERVICES.values() for name in each.domains if dotted.endswith(f".{name}")), None)


def member_of(reply: http.Reply, *names: str) -> Any:
    """Return the value at this path in a reply's JSON, or None."""
    try:
        value = json.loads(reply.body)
    except (ValueError, RecursionError):
        return None
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value
