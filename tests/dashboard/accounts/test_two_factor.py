import base64
import os
import re
import time
from io import StringIO

import pytest
from allauth.mfa.models import Authenticator
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.core.management import CommandError, call_command

from notifykit.core.encryption import rotate
from tenants.models import CacheEntry, User
from tests.dashboard.accounts.conftest import PASSWORD, confirmed, sign_in, signed_in_as

EMAIL = "ops@example.com"


def code_for(secret, steps_ahead=0):
    return TOTP(base64.b32decode(secret), 6, SHA1(), 30).generate(time.time() + 30 * steps_ahead).decode()


def sign_in_with(code):
    return sign_in(EMAIL).client.post("/accounts/2fa/authenticate/", {"code": code}, follow=True)


@pytest.fixture
def enrolled(clean_slate):
    """The authenticator's secret and the recovery codes of an operator."""
    User.objects.create_superuser(EMAIL, PASSWORD)
    client = confirmed(sign_in(EMAIL).client)
    secret = client.get("/accounts/2fa/totp/activate/").context["form"].secret
    page = client.post("/accounts/2fa/totp/activate/", {"code": code_for(secret)}, follow=True)
    codes = page.context["unused_codes"]
    assert codes[0] in page.text
    assert codes[0] not in client.get("/accounts/2fa/recovery-codes/").text
    return secret, codes


def test_the_console_needs_the_second_factor_and_a_code_works_once(enrolled):
    code = code_for(enrolled[0], 1)
    assert sign_in(EMAIL).client.get("/admin/").status_code == 302

    assert sign_in_with(code).client.get("/admin/").status_code == 200
    assert not signed_in_as(sign_in_with(code))
    assert not CacheEntry.objects.filter(cache_key__contains=code).exists()


@pytest.mark.both_setups
def test_the_secrets_are_encrypted_and_survive_a_change_of_key(enrolled, settings):
    secret, codes = enrolled
    assert secret not in str(list(Authenticator.objects.values()))
    new = os.urandom(32)
    settings.ENCRYPTION_KEYS = [new, *settings.ENCRYPTION_KEYS]

    rotate()

    settings.ENCRYPTION_KEYS = [new]
    assert signed_in_as(sign_in_with(code_for(secret, 1)))
    assert signed_in_as(sign_in_with(codes[0]))


def test_reset_login_lets_a_locked_out_operator_in_and_ends_their_sessions(enrolled):
    earlier, printed = sign_in_with(enrolled[1][0]).client, StringIO()
    for _ in range(5):
        sign_in(EMAIL, "wrong")

    call_command("reset_login", EMAIL.upper(), stdout=printed)

    assert signed_in_as(sign_in(EMAIL, re.search(r"Password +(\S+)", printed.getvalue())[1])) == EMAIL
    assert earlier.get("/tenants/").status_code == 302
    with pytest.raises(CommandError, match=f"Operators: {EMAIL}"):
        call_command("reset_login", "nobody@example.com")


def test_the_address_can_change_while_two_factor_is_on(enrolled, mailed):
    client = confirmed(sign_in_with(enrolled[1][0]).client)

    client.post("/accounts/email/", {"email": "new@example.com", "action_add": ""})
    client.post("/accounts/confirm-email/", {"code": mailed("new@example.com")})

    assert User.objects.get().email == "new@example.com"
