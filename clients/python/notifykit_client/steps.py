"""The steps of a workflow, with the API's fields in snake case. They are dicts, since `if` and `for` are keywords."""

from base64 import b64decode
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Required, TypedDict, cast

from notifykit_client.messages import Addresses, Attachment
from notifykit_client.wire import Fields, snake, to_fields

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
Condition = TypedDict("Condition", {"if": str}, total=False)
Sender = TypedDict("Sender", {"from": str}, total=False)
Awaited = TypedDict("Awaited", {"for": Literal["delivered", "read"]})


class BaseStep(Condition):
    id: str


class SendingStep(BaseStep, total=False):
    template: Required[str]
    expires_in: int
    priority: Literal[1, 5, 10, "critical", "normal", "low"]
    campaign: str
    max_attempts: int
    at_most_once: bool
    sensitive: bool
    metadata: dict[str, str]
    topic: str
    marketing: bool
    locale: str


class ProviderStep(SendingStep, total=False):
    provider: str
    fallback: str


class EmailStep(ProviderStep, Sender, total=False):
    type: Required[Literal["email"]]
    cc: Addresses
    bcc: Addresses
    reply_to: Addresses
    return_path: str
    headers: dict[str, str]
    attachments: Sequence[Attachment]


class SmsStep(ProviderStep, Sender):
    type: Literal["sms"]


class PushStep(ProviderStep, total=False):
    type: Required[Literal["push"]]
    data: dict[str, Any]
    collapse_key: str


class ChatStep(SendingStep, total=False):
    type: Required[Literal["chat"]]
    service: Literal["slack", "discord", "teams"]


class FeedStep(SendingStep, total=False):
    type: Required[Literal["feed"]]
    data: dict[str, Any] | list[Any]


class EventStep(BaseStep, total=False):
    type: Required[Literal["event"]]
    event_type: Required[str]
    consumer: str
    sensitive: bool
    metadata: dict[str, str]


class TimedStep(BaseStep, total=False):
    seconds: int
    at: str
    days: Sequence[Day]


class DelayStep(TimedStep, total=False):
    type: Required[Literal["delay"]]
    until: str


class DigestStep(TimedStep, total=False):
    type: Required[Literal["digest"]]
    key: str
    max_items: int
    first_at_once: bool


class ThrottleStep(BaseStep, total=False):
    type: Required[Literal["throttle"]]
    count: Required[int]
    seconds: Required[int]
    key: str


class WaitStep(BaseStep, Awaited, total=False):
    type: Required[Literal["wait"]]
    step: Required[str]
    seconds: Required[int]
    cancel_unsent: bool


Step = (
    EmailStep | SmsStep | PushStep | ChatStep | FeedStep | EventStep | DelayStep | DigestStep | ThrottleStep | WaitStep
)


def step_to_fields(step: Mapping[str, Any]) -> Fields:
    files = [file.fields() for file in step.get("attachments") or ()]
    return to_fields({**step, "attachments": files or None})


def step_from_fields(fields: Fields) -> Step:
    """Return a step from a reply. It keeps fields that a newer server adds, so that saving it again loses none."""
    step = {snake(name): value for name, value in fields.items()}
    if "attachments" in step:
        step["attachments"] = [
            Attachment(file["filename"], b64decode(file["content"]), file.get("contentType"), file.get("contentId"))
            for file in step["attachments"]
        ]
    return cast(Step, step)
