"""API keys. Each has 256 random bits, so a plain SHA-256 is as hard to reverse as any slow hash."""

import hashlib
import re
import secrets
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from cachetools.func import ttl_cache
from django.db import OperationalError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from notifykit.core.db.sql import load, update
from notifykit.core.errors import Forbidden, Invalid, NotFound, Unauthorized
from tenants.lifecycle import CACHE_SECONDS, cached_tenant, lock_tenant, read_tenant
from tenants.models import ApiKey, Member, Tenant, User

KEY = re.compile(r"nh_(test_)?[0-9a-f]{64}")
LAST_USED_PRECISION = timedelta(minutes=1)
MAX_KEYS = 500


def create_key(
    tenant: Tenant, name: str = "Default", scope: str = "full", test: bool = False, *, by: User | None = None
) -> tuple[ApiKey, str]:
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
        created_by=by,
    )
    return key, text


@transaction.atomic
def create_key_as(user: User | None, tenant: Tenant, name: str, scope: str, test: bool) -> tuple[ApiKey, str]:
    """Create a key if the user may. None stands for the unrecorded maker of a key, who counts as an owner."""
    lock_tenant(tenant)  # A removal holds this lock too, so no key is made just behind it.
    role = role_in(tenant, user)
    if role is None:
        raise Forbidden(f"{user} no longer has access to this tenant, so no key can be made in their name.")
    if scope == ApiKey.Scope.FULL and role != Member.Role.OWNER:
        raise Forbidden("Only an owner can create a full key, because it can do all that an owner can.")
    if working_keys().filter(tenant=tenant).count() >= MAX_KEYS:
        raise Invalid(f"This tenant has {MAX_KEYS} keys already. Revoke one first.")
    return create_key(tenant, name, scope, test, by=user)


@transaction.atomic
def create_key_with(parent: ApiKey, name: str, scope: str, test: bool) -> tuple[ApiKey, str]:
    """Create a key with another. It belongs to that key's maker."""
    lock_tenant(parent.tenant)
    # A revoked key stays in other processes' caches for a moment, and must not use it to make an heir.
    if not working_keys().filter(id=parent.id).exists():
        raise Unauthorized("The API key is unknown or has been revoked")
    return create_key_as(parent.created_by, parent.tenant, name, scope, test)


def role_in(tenant: Tenant, user: User | None) -> str | None:
    """Return the role with which a user manages the tenant's keys, or None if they have no access."""
    if user is None:
        return Member.Role.OWNER
    if tenant.is_platform:
        return Member.Role.OWNER if user.is_superuser and user.is_active else None
    return tenant.members.filter(user=user, user__is_active=True).values_list("role", flat=True).first()


def working_keys() -> QuerySet[ApiKey]:
    return ApiKey.objects.filter(revoked_at=None).select_related("created_by").order_by("-created_at", "id")


def get_key(tenant: Tenant, key_id: UUID) -> ApiKey:
    if key := working_keys().filter(tenant=tenant, id=key_id).first():
        return key
    raise NotFound("There is no such key. It may have been revoked already.")


def revoke_key_as(user: User | None, key: ApiKey) -> None:
    """Revoke a key if the user may: an owner revokes any, and others only their own."""
    if key.created_by != user and role_in(key.tenant, user) != Member.Role.OWNER:
        raise Forbidden("Only an owner can revoke a key that someone else made.")
    revoke_key(key)


def revoke_key(key: ApiKey) -> None:
    revoke_keys(ApiKey.objects.filter(id=key.id))


@transaction.atomic  # Even for one write, because SQLite's writers queue only for transactions.
def revoke_keys(keys: QuerySet[ApiKey]) -> int:
    """Revoke the keys, and return how many were working."""
    transaction.on_commit(clear_caches)
    return keys.filter(revoked_at=None).update(revoked_at=timezone.now())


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
    keys = load(ApiKey, "SELECT * FROM tenants_apikey WHERE digest = %s AND revoked_at IS NULL", digest, prepare=True)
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
