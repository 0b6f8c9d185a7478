"""allauth's adapters. Anyone may sign up while sign-up is open, and otherwise only an invited address."""

import logging
from datetime import timedelta
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialLogin
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.mail import EmailMessage
from django.http import HttpRequest
from django.utils import timezone

from emails.platform import EXPIRES_AT, missing_for_platform_mail
from notifykit.core.errors import Invalid
from tenants.members import find_invitation
from tenants.models import User

INVITATION = "invitation"
SIGNUP_PAGES = ("account_signup", "socialaccount_signup")

logger = logging.getLogger(__name__)


def invited_email(request: HttpRequest) -> str | None:
    """Return the address on the invitation that this browser has opened."""
    token = request.session.get(INVITATION)
    invitation = find_invitation(token) if token else None
    return invitation.email if invitation else None


def is_proved_by_invitation(request: HttpRequest, email: str) -> bool:
    """Return whether the link stands in for a code. The inviter has seen it too, so it does only without mail."""
    return email == invited_email(request) and missing_for_platform_mail() is not None


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return settings.SIGNUP_OPEN or invited_email(request) is not None

    def clean_email(self, email: str) -> str:
        by_invitation = self.request.resolver_match.url_name in SIGNUP_PAGES and not settings.SIGNUP_OPEN
        if by_invitation and email.lower() != invited_email(self.request):
            raise ValidationError("Use the address that was invited.")
        return email

    def save_user(self, request: HttpRequest, user: User, form: Any, commit: bool = True) -> User:
        super().save_user(request, user, form, commit)
        if is_proved_by_invitation(request, user.email):
            self.stash_verified_email(request, user.email)
        return user

    def render_mail(
        self, template_prefix: str, email: str, context: dict[str, Any], headers: dict[str, str] | None = None
    ) -> EmailMessage:
        if "code" in context:  # Other mail waits out an outage, but a late code would only confuse.
            expires_at = timezone.now() + timedelta(seconds=settings.SIGN_IN_CODE_SECONDS)
            headers = {**(headers or {}), EXPIRES_AT: expires_at.isoformat()}
        message: EmailMessage = super().render_mail(template_prefix, email, context, headers)
        return message

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        try:
            super().send_mail(template_prefix, email, context)
        except Invalid as refusal:  # Saying so on the page would tell a stranger that the account exists.
            logger.warning("An account's address cannot be mailed: %s", refusal)


class GitHubAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest, sociallogin: SocialLogin) -> bool:
        verified = {address.email.lower() for address in sociallogin.email_addresses if address.verified}
        return settings.SIGNUP_OPEN or invited_email(request) in verified
