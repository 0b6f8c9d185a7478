"""What the fakes of the SMS providers share."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from tests.support.vendors.base import Refuse, Vendor

OWN_NUMBER = "+12025550100"


@dataclass
class Text:
    to: str
    sender: str
    text: str
    callback_url: str
    message_id: str


class Callback(NamedTuple):
    url: str
    headers: dict
    body: bytes


class Carrier(Vendor):
    """A subclass has `codes`, its error code for each kind of trouble. `trouble` has a kind for some numbers."""

    max_bytes = 100_000

    def __init__(self):
        self.senders, self.trouble = {OWN_NUMBER}, {}
        super().__init__()

    def refuse(self, kind):
        raise Refuse(self.error(400, self.codes[kind]))

    def take_text(self, to, sender, text, callback_url):
        if not re.fullmatch(r"\+[1-9][0-9]{6,14}", to):
            self.refuse("dead")
        if sender not in self.senders:
            self.refuse("sender")
        if not text:
            self.refuse("empty")
        if self.is_too_long(text):
            self.refuse("long")
        if to in self.trouble:
            self.refuse(self.trouble[to])
        self.received.append(sms := Text(to, sender, text, callback_url, self.make_id()))
        return sms
