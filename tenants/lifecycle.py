"""Creating, reading, locking and changing a tenant."""

from collections.abc import Callable
from datetime import timedelta
from uuid import UUID

from cachetools.func import ttl_cache
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.utils import dateformat, timezone

from notifykit.core.db.sql import load
from notifykit.core.errors import Forbidden, Invalid, NotFound
from tenants.limits import start_period
from tenants.models import Member, Tenant, Usage, User
from tenants.plans import FREE, UNLIMITED, rank

CACHE_SECONDS = 1
PLATFORM_ID = UUID(int=1)
HISTORY_KEPT_AFTER_DOWNGRADE = timedelta(days=30)

# An app that gives each new tenant something to start with adds a function here.
setup_steps: list[Callable[[Tenant], None]] = []


def lock_tenant(tenant: Tenant) -> None:
    """Lock the tenant until the transaction ends. Raises `NotFound` if it has been deleted."""
    stored = lock_tenant_row(tenant.id)
    if stored is None or stored.deleted_at:
        raise NotFound("This tenant has been deleted.")


def lock_tenant_row(tenant_id: UUID) -> Tenant | None:
    """Lock a tenant, even a deleted one, and return a fresh copy. Returns None once its row has been erased."""
    # `no_key` lets other transactions go on inserting rows that refer to the tenant, such as jobs.
    return Tenant.objects.select_for_update(no_key=True).filter(id=tenant_id).first()


def clean_name(text: str) -> str:
    name = " ".join(text.split())
    if not name.isprintable():
        raise Invalid("It has a character that cannot be shown.", field="name")
    try:
        Tenant._meta.get_field("name").clean(name, None)
    except ValidationError as error:
        raise Invalid(error.messages[0], field="name") from None
    return name


@transaction.atomic
def create_tenant(name: str, plan: str = "unlimited", owner: User | None = None) -> Tenant:
    tenant = Tenant.objects.create(name=clean_name(name), plan=plan, plan_granted=plan != FREE.name, created_by=owner)
    start_period(tenant, tenant.created_at)
    if owner:
        Member.objects.create(tenant=tenant, user=owner, role=Member.Role.OWNER)
    for step in setup_steps:
        step(tenant)
    return tenant


@transaction.atomic  # Even for one write, because SQLite's writers queue only for transactions.
def rename_tenant(tenant: Tenant, name: str) -> None:
    Tenant.objects.filter(id=tenant.id).update(name=clean_name(name))


@transaction.atomic
def set_strict_event_types(tenant: Tenant, *, strict: bool) -> None:
    Tenant.objects.filter(id=tenant.id).update(strict_event_types=strict)


@transaction.atomic
def set_plan(tenant: Tenant, plan: str, *, granted: bool = False) -> None:
    """Change a tenant's plan; nothing else may. `granted` means that the operator chose it, not billing."""
    lock_tenant_row(tenant.id)
    old_plan, kept_until = Tenant.objects.values_list("plan", "history_kept_until").get(id=tenant.id)
    if rank(plan) < rank(old_plan):
        kept_until = timezone.now() + HISTORY_KEPT_AFTER_DOWNGRADE
    Tenant.objects.filter(id=tenant.id).update(plan=plan, plan_granted=granted, history_kept_until=kept_until)
    if granted or plan == FREE.name:
        Usage.objects.filter(tenant=tenant).update(paid=False)
    tenant.plan, tenant.plan_granted, tenant.history_kept_until = plan, granted, kept_until
    transaction.on_commit(cached_tenant.cache_clear)


@transaction.atomic
def platform() -> Tenant:
    """Return, and first create if need be, the tenant that sends NotifyKit's own mail."""
    defaults = {"name": "Platform", "plan": "unlimited", "plan_granted": True, "is_platform": True, "content_days": 0}
    tenant, created = Tenant.objects.get_or_create(id=PLATFORM_ID, defaults=defaults)
    if created:
        start_period(tenant, tenant.created_at)
    return tenant


def read_tenant(tenant_id: UUID) -> Tenant | None:
    found = load(Tenant, "SELECT * FROM tenants_tenant WHERE id = %s AND deleted_at IS NULL", tenant_id, prepare=True)
    return found[0] if found else None


cached_tenant = ttl_cache(maxsize=10_000, ttl=CACHE_SECONDS)(read_tenant)


def why_cannot_create(user: User) -> str | None:
    """Return why this user may not create a tenant, or None. Each user gets only one free quota."""
    if user.is_superuser:
        return None
    if not settings.SIGNUP_OPEN:
        return "To join a tenant, ask one of its owners for an invitation."
    # One that they were removed from no longer counts, unless it is suspended: that would be a way round it.
    theirs = Q(members__user=user) | Q(suspended=True)
    if user.created_tenants.filter(theirs, plan=FREE.name, deleted_at=None).exists():
        return "You have created a tenant on the free plan, and the limit is one."
    if user.quota_spent_until and user.quota_spent_until > timezone.now():
        day = dateformat.format(timezone.localtime(user.quota_spent_until), "j F")
        return f"The tenant that you deleted or left had used some of its free quota. You can create another on {day}."
    return None


def withhold_free_quota(tenant: Tenant) -> None:
    """Make the creator of a free tenant that has sent wait for its period to end before they create another.

    Call it while they are still a member. Deleting or leaving a tenant and creating another must not bring a new quota.
    """
    if usage := Usage.objects.filter(tenant=tenant, tenant__plan=FREE.name, used__gt=0).first():
        creator = User.objects.filter(created_tenants=tenant, memberships__tenant=tenant)
        creator.update(quota_spent_until=usage.period_end)


@transaction.atomic
def create_own_tenant(user: User, name: str) -> Tenant:
    user = User.objects.select_for_update().get(id=user.id)
    if obstacle := why_cannot_create(user):
        raise Forbidden(obstacle)
    return create_tenant(name, plan=(UNLIMITED if user.is_superuser else FREE).name, owner=user)
