from dataclasses import dataclass

from notifykit_client.resources.base import Resource, address_fields
from notifykit_client.resources.operations import Operation, start
from notifykit_client.wire import load, to_json


@dataclass(frozen=True)
class Erased:
    jobs: int
    cancelled: int
    kept_for_others: int


class Erasures(Resource):
    def erase(self, address: str | None = None, *, channel: str | None = None, email: str | None = None) -> Erased:
        """Erase one person, for ever. `channel` is "email" by default, and `email` is an alias of `address`."""
        return load(Erased, self._call("POST", "erasures", **address_fields(address, channel, email)))

    def start_erase(
        self, address: str | None = None, *, channel: str | None = None, email: str | None = None
    ) -> Operation:
        return start(self._transport, "erasures", to_json(address_fields(address, channel, email)))
