"""A webhook, and how it is stored: a line of JSON and then the payload, with the header values apart as the secret.

A URL often holds a token too, but its tenant is shown it again, so it is the private part. An event for an
endpoint holds only the endpoint's id, because it goes wherever that points when it is sent.
"""

import json
from dataclasses import dataclass, field
from uuid import UUID

from jobs.channels import Message
from notifykit.core.fields import Fields
from webhooks.excerpts import MASK
from webhooks.models import destination_of


@dataclass(frozen=True, slots=True)
class Webhook:
    url: str = field(repr=False)
    method: str
    headers: dict[str, str] = field(repr=False)
    payload: bytes


def to_message(fields: Fields) -> Message:
    target, headers = fields["url"], fields["headers"]
    payload = fields["payload"].text if "payload" in fields else ""
    head = json.dumps({"origin": str(target.origin), "method": fields["method"], "headers": list(headers)})
    return Message(
        destination=str(target.origin),
        body=f"{head}\n{payload}".encode(),
        path=target.path.partition("?")[0],
        private=target.url.encode(),
        secret=json.dumps(list(headers.values())).encode() if headers else b"",
    )


def for_endpoint(endpoint_id: UUID, payload: str) -> Message:
    head = json.dumps({"endpoint": str(endpoint_id)})
    return Message(destination=destination_of(endpoint_id), body=f"{head}\n{payload}".encode())


def to_webhook(body: bytes, private: bytes, secret: bytes | None) -> Webhook:
    """With None for the secret, the header values are masked, and with no private part so is the path."""
    line, _, payload = body.partition(b"\n")
    head = json.loads(line)
    if "endpoint" in head:
        return Webhook(destination_of(head["endpoint"]), "POST", {}, payload)
    names = head["headers"]
    values = json.loads(secret) if names and secret is not None else [MASK] * len(names)
    url = private.decode() or f"{head['origin']}/{MASK}"
    return Webhook(url, head["method"], dict(zip(names, values, strict=True)), payload)
