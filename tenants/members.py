"""Members and invitations. Changes lock the tenant, so that two owners cannot remove each other at once."""

import secrets
from datetime import timedelta

from django.conf import settings
from django.core.mail import send_mail
from django.db import transaction
from django.db.models import QuerySet
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from notifykit.core.errors import Forbidden, Invalid, NotFound
from tenants.keys import digest_of
from tenants.lifecycle import lock_tenant
from tenants.models import Invitation, Member, Tenant, User

VALID_FOR = timedelta(days=7)
MAX_PENDING = 50


def find_member(tenant: Tenant, **filters: object) -> Member:
    if member := tenant.members.select_related("user").filter(**filters).first():
        return member
    raise NotFound("There is no such member.")


@transaction.atomic
def change_role(member: Member, role: str) -> None:
    if role not in Member.Role.values:
        raise Invalid("must be owner or member", field="role")
    lock_tenant(member.tenant)
    if role != Member.Role.OWNER:
        step_down(member)
    Member.objects.filter(id=member.id).update(role=role)


@transaction.atomic
def remove_member(member: Member) -> None:
    lock_tenant(member.tenant)
    step_down(member)
    member.delete()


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
    Member.objects.update_or_create(tenant=tenant, user=user, defaults={"role": Member.Role.OWNER})
    return None


def refuse_platform(tenant: Tenant) -> None:
    if tenant.is_platform:
        raise Forbidden("The platform's mail holds sign-in codes, so only operators may see it.")


def pending() -> QuerySet[Invitation]:
    return Invitation.objects.filter(expires_at__gt=timezone.now())


@transaction.atomic
def invite(tenant: Tenant, email: str, role: str, *, by: User) -> str:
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
        email=email, role=role, digest=digest_of(token), invited_by=by, expires_at=timezone.now() + VALID_FOR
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
    Member.objects.get_or_create(tenant=invitation.tenant, user=user, defaults={"role": invitation.role})
