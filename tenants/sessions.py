"""Sessions and the cache, stored so that a copy of the database reveals no cookie and no emailed code."""

from typing import Any

from django.contrib.sessions.backends import db
from django.core.signing import JSONSerializer
from django.utils import timezone
from django.utils.crypto import salted_hmac

from notifykit.core.encryption import decrypt, encrypt


def keyed_hash(text: str) -> str:
    """Return a keyed hash of the text. A plain hash of a six-digit code could be reversed by trying them all."""
    return salted_hmac("tenants.sessions", text, algorithm="sha256").hexdigest()[:40]


def cache_key(key: str, prefix: str, version: int) -> str:
    return keyed_hash(f"{prefix}:{version}:{key}")


class EncryptingSerializer(JSONSerializer):
    def dumps(self, obj: Any) -> bytes:
        return encrypt(super().dumps(obj), owner="session")

    def loads(self, data: bytes) -> Any:
        return super().loads(decrypt(data, owner="session"))


class SessionStore(db.SessionStore):
    """Stores each session under a hash of its key."""

    def load(self) -> dict[str, Any]:
        live = self.model.objects.filter(expire_date__gt=timezone.now())
        if session := live.filter(session_key=keyed_hash(self.session_key or "")).first():
            return self.decode(session.session_data)
        self.flush()  # Forgets the key, so that a client cannot choose the key of a new session.
        return {}

    def create_model_instance(self, data: dict[str, Any]) -> Any:
        session = super().create_model_instance(data)
        session.session_key = keyed_hash(session.session_key)
        return session

    def exists(self, session_key: str) -> bool:
        return super().exists(keyed_hash(session_key))

    def delete(self, session_key: str | None = None) -> None:
        if key := session_key or self.session_key:
            super().delete(keyed_hash(key))
