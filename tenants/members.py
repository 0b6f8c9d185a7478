"""Members and invitations. Changes lock the tenant, so that two owners cannot remove each other at once."""

import secrets
from collections.abc import Collection
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.core.mail import send_mail
from django.db import transaction
from django.db.models import F, QuerySet
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from notifykit.core.errors import Conflict, Forbidden, Invalid, NotFound
from tenants.keys import digest_of, revoke_keys, working_keys
from tenants.lifecycle import PLATFORM_ID, lock_tenant, lock_tenant_row, withhold_free_quota
from tenants.models import ApiKey, Invitation, Member, Tenant, User

VALID_FOR = timedelta(days=7)
MAX_PENDING = 50


def find_member(tenant: Tenant, **filters: object) -> Member:
    if member := tenant.members.select_related("user").filter(**filters).first():
        return member
    raise NotFound("There is no such member.")


def lock_member(member: Member) -> Member:
    """Lock the member's tenant, and return a fresh copy of the member."""
    lock_tenant(member.tenant)
    return find_member(member.tenant, id=member.id)


def keys_of(member: Member) -> QuerySet[ApiKey]:
    return working_keys().filter(tenant=member.tenant, created_by=member.user)


def full_keys_of(member: Member) -> QuerySet[ApiKey]:
    return keys_of(member).filter(scope=ApiKey.Scope.FULL)


@transaction.atomic
def change_role(member: Member, role: str, *, revision: int | None = None, keep: Collection[UUID] = ()) -> int:
    """Change a role, and return how many keys that revoked: a former owner's full keys, but for those in `keep`."""
    if role not in Member.Role.values:
        raise Invalid("must be owner or member", field="role")
    member = lock_member(member)
    if member.role == role:
        return 0
    check_revision(member, revision)
    revoked = 0
    if member.is_owner:
        step_down(member)
        revoked = revoke_keys(full_keys_of(member).exclude(id__in=keep))
    update_access(member, role=role, content_allowed=False)
    return revoked


@transaction.atomic
def allow_content(member: Member, allowed: bool, *, revision: int | None = None) -> None:
    """Say whether a member may see messages' content."""
    member = lock_member(member)
    if member.sees_content == allowed:
        return
    check_revision(member, revision)
    if member.is_owner:
        raise Invalid("An owner always sees content.")
    update_access(member, content_allowed=allowed)


def check_revision(member: Member, revision: int | None) -> None:
    """Raise `Conflict` if the member's access has changed since a page showed it at this revision."""
    if revision not in (None, member.revision):
        raise Conflict(f"The access of {member.user.email} was changed after you opened the page. Nothing was saved.")


def update_access(member: Member, **fields: object) -> None:
    Member.objects.filter(id=member.id).update(revision=F("revision") + 1, **fields)


@transaction.atomic
def remove_member(member: Member, *, by: User, keep: Collection[UUID] = ()) -> int:
    """Remove a member, revoke their keys but for those in `keep`, and return how many were revoked."""
    member = lock_member(member)
    step_down(member)
    if member.user == by:
        if not member.is_owner:
            keep = ()  # Or they could leave just before they are removed, and go on sending.
        if member.tenant.created_by == by:
            withhold_free_quota(member.tenant)
    member.delete()
    return revoke_keys(keys_of(member).exclude(id__in=keep))


@transaction.atomic
def end_access(user: User, *, keep: Collection[UUID] = ()) -> int:
    """End a deactivated user's invitations and keys, but for those in `keep`. Returns how many keys were revoked."""
    for tenant_id in user.memberships.order_by("tenant_id").values_list("tenant_id", flat=True):
        lock_tenant_row(tenant_id)  # Waits for a key that is being made.
    Invitation.objects.filter(invited_by=user).delete()
    return revoke_keys(user.keys.exclude(id__in=keep))


@transaction.atomic
def end_operator_access(user: User, *, keep: Collection[UUID] = ()) -> int:
    """Like `end_access`, for just those keys and invitations that a former operator made as an operator."""
    owned = user.memberships.filter(role=Member.Role.OWNER).values("tenant")
    Invitation.objects.filter(invited_by=user).exclude(tenant__in=owned).delete()
    return revoke_keys(user.keys.filter(tenant=PLATFORM_ID).exclude(id__in=keep))


def step_down(member: Member) -> None:
    """Revoke the invitations of an owner who is leaving the role. Raises `Invalid` for the last owner."""
    owners = member.tenant.members.filter(role=Member.Role.OWNER, user__is_active=True)
    if list(owners[:2]) == [member] and not member.tenant.is_platform:  # Every operator owns the platform.
        raise Invalid("A tenant needs an owner. Make someone else one first.")
    # They saw these links, and could rejoin with one.
    member.tenant.invitations.filter(invited_by=member.user).delete()


@transaction.atomic
def add_owner(tenant: Tenant, email: str, *, by: User) -> str | None:
    """Make the user with this address an owner. If there is none, invite the address and return the link.

    `by` is an operator, and need not be a member. An account whose address is unconfirmed may be a stranger's, so
    that address is invited too.
    """
    email = email.lower()
    lock_tenant(tenant)
    refuse_platform(tenant)
    user = User.objects.filter(email=email).first()
    if user and not user.is_active:
        raise Invalid("That user has been deactivated.", field="email")
    if user is None or not user.emailaddress_set.filter(email=email, verified=True).exists():
        return invite(tenant, email, Member.Role.OWNER, by=by)
    tenant.invitations.filter(email=email).delete()
    member, _ = Member.objects.get_or_create(tenant=tenant, user=user, defaults={"role": Member.Role.OWNER})
    update_access(member, role=Member.Role.OWNER)
    return None


def refuse_platform(tenant: Tenant) -> None:
    if tenant.is_platform:
        raise Forbidden("The platform's mail holds sign-in codes, so only operators may see it.")


def pending() -> QuerySet[Invitation]:
    return Invitation.objects.filter(expires_at__gt=timezone.now(), invited_by__is_active=True)


@transaction.atomic
def invite(tenant: Tenant, email: str, role: str, *, by: User, content_allowed: bool = False) -> str:
    """Email a single-use link and return it. It replaces any earlier one for that address, and is stored as a hash."""
    email, token = email.lower(), secrets.token_urlsafe(32)
    lock_tenant(tenant)
    refuse_platform(tenant)
    if tenant.members.filter(user__email=email).exists():
        raise Invalid("They are a member already.", field="email")
    tenant.invitations.filter(email=email).delete()
    if pending().filter(tenant=tenant).count() >= MAX_PENDING:
        raise Invalid(f"{MAX_PENDING} invitations are waiting already. Revoke one first.")
    invitation = tenant.invitations.create(
        email=email,
        role=role,
        content_allowed=content_allowed,
        digest=digest_of(token),
        invited_by=by,
        expires_at=timezone.now() + VALID_FOR,
    )
    link = settings.PUBLIC_URL + reverse("invitation", args=[token])
    text = render_to_string("tenants/invitation.txt", {"invitation": invitation, "link": link, "days": VALID_FOR.days})
    try:
        send_mail("You are invited to NotifyKit", text.strip(), None, [email])
    except Invalid as refusal:
        raise Invalid(refusal.problems[0].message, field="email") from None
    return link


@transaction.atomic  # Even for one write, because SQLite's writers queue only for transactions.
def revoke(tenant: Tenant, invitation_id: int) -> None:
    deleted, _ = tenant.invitations.filter(id=invitation_id).delete()
    if not deleted:
        raise NotFound("There is no such invitation. It may have just been accepted.")


def find_invitation(token: str) -> Invitation | None:
    return pending().select_related("tenant", "invited_by").filter(digest=digest_of(token)).first()


@transaction.atomic
def accept(invitation: Invitation, user: User) -> None:
    if user.email != invitation.email:
        raise Forbidden("This invitation is for another address.")
    lock_tenant(invitation.tenant)
    deleted, _ = pending().filter(id=invitation.id).delete()
    if not deleted:
        raise NotFound("This invitation has been used or revoked.")
    access = {"role": invitation.role, "content_allowed": invitation.content_allowed}
    Member.objects.get_or_create(tenant=invitation.tenant, user=user, defaults=access)
