"""A message for a feed, as a job stores it, and the part of it that an item keeps."""

import json
from dataclasses import dataclass
from typing import NamedTuple, Self

from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import RawJson
from recipients.message import PersonalMessage


class Content(NamedTuple):
    """What a person is shown. `data` is JSON as its sender wrote it. A part that is absent is empty."""

    title: str = ""
    body: str = ""
    url: str = ""
    data: str = ""

    def to_json(self) -> str:
        return json.dumps(self._asdict(), ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def describe(self) -> Fields:
        data = RawJson(self.data) if self.data else None
        return {"title": self.title or None, "body": self.body or None, "url": self.url or None, "data": data}


@dataclass(frozen=True)
class Post(PersonalMessage):
    title: str
    body: str
    url: str
    data: str
    sensitive: bool

    @property
    def addresses(self) -> tuple[str, ...]:
        return (self.subscriber,)

    @property
    def content(self) -> Content:
        return Content(self.title, self.body, self.url, self.data)
