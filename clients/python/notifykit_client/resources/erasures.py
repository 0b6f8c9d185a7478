from dataclasses import dataclass

from notifykit_client.resources.base import Resource
from notifykit_client.resources.operations import Operation, start
from notifykit_client.wire import load, to_json


@dataclass(frozen=True)
class Erased:
    jobs: int
    cancelled: int
    kept_for_others: int


class Erasures(Resource):
    def erase(self, email: str) -> Erased:
        """Forget one person. It cannot be undone."""
        return load(Erased, self._call("POST", "erasures", email=email))

    def start_erase(self, email: str) -> Operation:
        return start(self._transport, "erasures", to_json({"email": email}))
