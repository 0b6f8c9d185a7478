from dataclasses import dataclass
from datetime import datetime

from notifykit_client.resources.base import Resource
from notifykit_client.wire import load


@dataclass(frozen=True)
class SecretStatus:
    configured: bool
    created_at: datetime | None
    previous_expires_at: datetime | None


class SigningSecret(Resource):
    def status(self) -> SecretStatus:
        return load(SecretStatus, self._call("GET", "signing-secret"))

    def rotate(self, secret: str | None = None, *, immediately: bool = False) -> str:
        """Replace the secret, and return the new one, which cannot be read again."""
        return str(self._call("POST", "signing-secret", secret=secret, immediately=immediately)["secret"])

    def remove(self) -> None:
        self._call("DELETE", "signing-secret")
