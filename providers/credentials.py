"""A provider's credentials at rest."""

import json
import re
from collections.abc import Collection
from typing import Any

from rest_framework.exceptions import ValidationError

from notifykit.core.api.fields import Fields, SingleLineField
from notifykit.core.encryption import decrypt, encrypt
from providers.models import Provider
from tenants.lifecycle import PLATFORM_ID


def owner_of(provider: Provider) -> str:
    return f"{provider.tenant_id}/provider/{provider.type}"


def seal(provider: Provider, credentials: Fields) -> bytes:
    return encrypt(json.dumps(credentials).encode(), owner=owner_of(provider))


def for_use(provider: Provider, credentials: Fields) -> Fields:
    """The operator's own SMTP server is not subject to the address guard."""
    is_own = provider.tenant_id == PLATFORM_ID and provider.type == Provider.Type.SMTP
    return {**credentials, "guarded": False} if is_own else credentials


def unseal(provider: Provider) -> Fields:
    credentials: Fields = json.loads(decrypt(provider.credentials, owner=owner_of(provider)))
    return credentials


# API keys: how they are taken and shown.

MASK = "********"
TOKEN = re.compile(r"[!-~]+")


class Key(SingleLineField):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=500, **options)

    def to_internal_value(self, data: object) -> str:
        key = super().to_internal_value(data)
        if not TOKEN.fullmatch(key):
            raise ValidationError("must be the key alone, in ASCII and without blanks")
        if "****" in key:
            raise ValidationError("is masked; give the whole key, or leave the field out to keep it")
        return key


def masked(key: str | None) -> str | None:
    """Enough of its end to tell two keys apart."""
    return MASK + (key[-4:] if len(key) >= 20 else "") if key else None


def mask(credentials: Fields) -> Fields:
    return {"apiKey": masked(credentials["apiKey"]), "eventSecret": MASK if credentials.get("eventSecret") else None}


def check_change(old: Fields, new: Fields, given: Collection[str]) -> None:
    """Any change is safe, because a tenant cannot choose where these secrets go."""
