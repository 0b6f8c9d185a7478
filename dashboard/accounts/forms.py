"""Signing up, which may be a second try with an address that was never confirmed."""

from allauth.account import forms
from allauth.socialaccount.models import SocialAccount
from django.db import transaction
from django.http import HttpRequest, HttpResponse

from dashboard.accounts.adapters import is_proved_by_invitation
from tenants.models import User


class SignupForm(forms.SignupForm):  # type: ignore[misc]
    def try_save(self, request: HttpRequest) -> tuple[User | None, HttpResponse | None]:
        """Return the user to send a code to. allauth would take an unconfirmed address for a taken one."""
        if user := restart_signup(request, self.cleaned_data["email"], self.cleaned_data["password1"]):
            return user, None
        saved: tuple[User | None, HttpResponse | None] = super().try_save(request)
        return saved


@transaction.atomic
def restart_signup(request: HttpRequest, email: str, password: str) -> User | None:
    """Hand an account that was never confirmed or used to this sign-up, and return it. Returns None for any other."""
    user = User.objects.select_for_update().filter(email=email, is_active=True, is_staff=False, last_login=None).first()
    if user is None or user.emailaddress_set.filter(verified=True).exists() or user.memberships.exists():
        return None
    # Whoever signed up before may be a stranger, and must keep no way in. A new password also ends the earlier code.
    SocialAccount.objects.filter(user=user).delete()
    if not user.check_password(password):
        user.set_password(password)
        user.save(update_fields=["password"])
    if is_proved_by_invitation(request, email):
        user.emailaddress_set.filter(email=email).update(verified=True)
    return user
