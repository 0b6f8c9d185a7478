"""The base of a message for people, on any channel."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self
from uuid import UUID

from jobs.channels import Message

TITLE_LENGTH = 100


def as_title(text: str) -> bytes:
    """Return the private part of a short message, which is what lists call it."""
    return text[:TITLE_LENGTH].encode()


@dataclass(frozen=True, kw_only=True)
class PersonalMessage(ABC):
    """A message for people. Its channel adds the content.

    `subscriber` is the tenant's id for them, and `subscriber_id` ours, if it was sent to a subscriber. `only_to` is
    never stored: it narrows one send to the addresses that are still owed it.
    """

    marketing: bool = False
    topic: str = ""
    subscriber: str = ""
    subscriber_id: str = ""
    only_to: frozenset[str] | None = None

    @property
    @abstractmethod
    def addresses(self) -> tuple[str, ...]:
        """The normalized address of everyone whom it names."""

    @property
    def owed(self) -> tuple[str, ...]:
        """The addresses of this send."""
        return tuple(address for address in self.addresses if self.only_to is None or address in self.only_to)

    @property
    def copies(self) -> tuple[str, ...]:
        """The addresses that only get a copy, and so are not its subscriber's."""
        return ()

    @property
    def audience(self) -> dict[str, object]:
        """The fields of a job's payload that say whom it is for, and what kind it is."""
        return {"subscriber": self.subscriber or None, "topic": self.topic or None, "marketing": self.marketing}

    def without(self, addresses: Collection[str]) -> Self:
        """Return a copy that does not name these. A message that can have several recipients overrides this."""
        if len(self.addresses) > 1:
            raise NotImplementedError
        return self

    def for_destination(self, destination: str) -> Message:
        subscriber_id = UUID(self.subscriber_id) if self.subscriber_id else None
        copies = self.copies if subscriber_id else ()
        return Message(
            destination, self.to_bytes(), recipients=self.addresses, subscriber_id=subscriber_id, copies=copies
        )

    def to_bytes(self) -> bytes:
        return json.dumps(vars(self), ensure_ascii=False).encode()

    @classmethod
    def from_bytes(cls, body: bytes) -> Self:
        return cls(**json.loads(body))
