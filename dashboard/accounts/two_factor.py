"""Keeps the secrets behind two-factor codes encrypted. allauth stores them as text inside a JSON column."""

from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.models import Authenticator
from django.db import transaction

from notifykit.core.db.batches import batches_of_ids
from notifykit.core.encryption import decrypt, encrypt, newest_key

OWNER = "two-factor"  # allauth does not say whose secret it is.
SECRET_NAMES = ("secret", "seed")


class Adapter(DefaultMFAAdapter):  # type: ignore[misc]
    def encrypt(self, text: str) -> str:
        return encrypt(text.encode(), owner=OWNER).hex()

    def decrypt(self, encrypted_text: str) -> str:
        return decrypt(bytes.fromhex(encrypted_text), owner=OWNER).decode()


def reencrypt() -> int:
    """Re-encrypt the secrets with the newest key, and return how many were changed."""
    changed, adapter = 0, Adapter()
    for ids in batches_of_ids(Authenticator.objects.all()):
        with transaction.atomic():
            for row in Authenticator.objects.filter(id__in=ids).select_for_update():
                for name in row.data.keys() & SECRET_NAMES:
                    if not row.data[name].startswith(newest_key()):
                        row.data[name] = adapter.encrypt(adapter.decrypt(row.data[name]))
                        row.save(update_fields=["data"])
                        changed += 1
    return changed
