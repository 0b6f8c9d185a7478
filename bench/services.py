"""The least that stands in for Resend, Twilio, FCM, a push service and Slack, so that it takes little of the CPU."""

import json
import re
from typing import NamedTuple

MARK = re.compile(rb"[0-9a-f]{32}")
# As Resend answers a key that can only send.
SEND_ONLY = b'{"statusCode":401,"name":"restricted_api_key","message":"This API key is restricted to only send emails"}'


class Answer(NamedTuple):
    """A reply, and the mark of the message that arrived, if one did."""

    status: bytes
    body: bytes
    mark: bytes = b""


def answer(path: str, body: bytes) -> Answer:
    mark = found[0] if (found := MARK.search(body)) else b""
    match path.split("/")[1:]:
        case ["emails"]:
            mark = json.loads(body)["subject"].encode()
            return Answer(b"200 OK", b'{"id":"%s"}' % mark, mark)
        case ["2010-04-01", *_] if body:
            return Answer(b"201 Created", b'{"sid":"SM%s"}' % mark, mark)
        case ["2010-04-01", *_]:
            return Answer(b"200 OK", b'{"messages":[]}')
        case ["token"]:
            return Answer(b"200 OK", b'{"access_token":"benchmark","token_type":"Bearer","expires_in":3600}')
        case ["v1", *_]:
            return Answer(b"200 OK", b'{"name":"projects/bench/messages/%s"}' % mark, mark)
        case ["push", subscription]:  # The body is encrypted, so each message has a subscription of its own.
            return Answer(b"201 Created", b"", subscription.encode())
        case ["chat", _]:
            return Answer(b"200 OK", b"ok", mark)
        case _:
            return Answer(b"401 Unauthorized", SEND_ONLY)
