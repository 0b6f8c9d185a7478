import secrets
from argparse import ArgumentParser
from typing import Any

from allauth.core import ratelimit
from allauth.mfa.models import Authenticator
from django.core.management import BaseCommand, CommandError
from django.db import transaction
from django.http import HttpRequest

from notifykit.core.startup import check_ready
from ops.address import public_url
from tenants.models import User


class Command(BaseCommand):
    help = "Give a user a new password, turn off their two-factor codes and end their sessions."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")

    def handle(self, *, email: str, **options: Any) -> None:
        check_ready()
        user = User.objects.filter(email=email.strip().lower()).first()
        if user is None:
            operators = ", ".join(User.objects.filter(is_superuser=True).values_list("email", flat=True))
            raise CommandError(f"Nobody signs in as {email}. Operators: {operators or 'none'}.")
        if not user.is_active:
            raise CommandError(f"{user.email} has been deactivated. An operator can undo that in the console.")
        password = reset_login(user)
        self.stdout.write(f"Sign in at {public_url()}/ with these. Two-factor codes are off.")
        self.stdout.write(f"  Email           {user.email}\n  Password        {password}")


@transaction.atomic
def reset_login(user: User) -> str:
    """Set and return a new password, which ends the user's sessions, and remove all else that could block a sign-in."""
    password = secrets.token_urlsafe(18)
    user.set_password(password)
    user.save(update_fields=["password"])
    user.emailaddress_set.exclude(email=user.email).delete()
    user.emailaddress_set.update_or_create(email=user.email, defaults={"primary": True, "verified": True})
    Authenticator.objects.filter(user=user).delete()
    request = HttpRequest()
    request.META["REMOTE_ADDR"] = "0.0.0.0"  # allauth also clears a client's count, and no client has this address.
    ratelimit.clear(request, action="login_failed", key=f"login:{user.email}")
    return password
