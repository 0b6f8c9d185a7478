"""API keys. Each has 256 random bits, so a plain SHA-256 is as hard to reverse as any slow hash."""

import hashlib
import re
import secrets
from contextlib import suppress
from datetime import timedelta

from cachetools.func import ttl_cache
from django.db import OperationalError, transaction
from django.utils import timezone

from notifykit.core.db.sql import load, update
from notifykit.core.errors import Forbidden, Unauthorized
from tenants.lifecycle import CACHE_SECONDS, cached_tenant, read_tenant
from tenants.models import ApiKey, Tenant

KEY = re.compile(r"nh_(test_)?[0-9a-f]{64}")
LAST_USED_PRECISION = timedelta(minutes=1)


def create_key(tenant: Tenant, name: str = "Default", scope: str = "full", test: bool = False) -> tuple[ApiKey, str]:
    """Return a new key and its text, which is not stored and can be shown only now."""
    prefix = "nh_test_" if test else "nh_"
    text = prefix + secrets.token_hex(32)
    key = ApiKey.objects.create(
        tenant=tenant,
        name=name,
        digest=digest_of(text),
        hint=f"{prefix}…{text[-4:]}",
        scope=ApiKey.Scope.SEND if test else scope,
        test=test,
    )
    return key, text


def revoke_key(key: ApiKey) -> None:
    ApiKey.objects.filter(id=key.id, revoked_at=None).update(revoked_at=timezone.now())
    clear_caches()


def authenticate(text: str) -> ApiKey:
    if not text:
        raise Unauthorized("Send an API key in X-API-Key, or as Authorization: Bearer")
    if not KEY.fullmatch(text):
        raise Unauthorized("The API key is malformed: it is nh_ or nh_test_, then 64 hex digits")
    key = find_key(digest_of(text))
    if key.tenant.suspended:
        raise Forbidden("This tenant is suspended. Ask the operator why.", code="tenant_suspended")
    return key


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@ttl_cache(maxsize=10_000, ttl=CACHE_SECONDS)
def find_key(digest: str) -> ApiKey:
    keys = load(ApiKey, "SELECT * FROM tenants_apikey WHERE digest = %s AND revoked_at IS NULL", digest)
    if not keys or not (tenant := read_tenant(keys[0].tenant_id)):
        raise Unauthorized("The API key is unknown or has been revoked")
    key, now = keys[0], timezone.now()
    key.tenant = tenant
    if key.last_used_at is None or now - key.last_used_at > LAST_USED_PRECISION:
        # A full disk must not fail a call that only reads. SQLite's writers queue only for transactions.
        with suppress(OperationalError), transaction.atomic():
            update(ApiKey, [key.id], last_used_at=now)
    return key


def clear_caches() -> None:
    """Let this process see a change at once. The others see it within `CACHE_SECONDS`."""
    find_key.cache_clear()
    cached_tenant.cache_clear()
