from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from notifykit_client.resources.base import Resource
from notifykit_client.wire import load, segment


@dataclass(frozen=True)
class Key:
    id: str
    name: str
    hint: str
    scope: Literal["send", "full"]
    test: bool
    created_by: str | None
    created_at: datetime
    last_used_at: datetime | None


@dataclass(frozen=True)
class CreatedKey(Key):
    key: str = field(repr=False)


class Keys(Resource):
    def list(self) -> Iterator[Key]:
        return self._each(Key, "keys")

    def create(self, name: str, *, scope: Literal["send", "full"] = "send", test: bool = False) -> CreatedKey:
        """Create a key. Its text, in `key`, is returned only now."""
        return load(CreatedKey, self._call("POST", "keys", name=name, scope=scope, test=test))

    def revoke(self, key_id: str) -> None:
        self._call("DELETE", f"keys/{segment(key_id)}")
