import re

import pytest
from django.contrib.auth.hashers import Argon2PasswordHasher
from django.test import Client

from tenants.lifecycle import platform
from tenants.models import User

PASSWORD = "correct horse battery"


def sign_in(email, password=PASSWORD, client=None, **extra):
    client = client or Client()
    return client.post("/accounts/login/", {"login": email, "password": password}, follow=True, **extra)


def confirmed(client):
    """Changes to an account ask for the password again."""
    client.post("/accounts/reauthenticate/", {"password": PASSWORD})
    return client


def signed_in_as(page):
    return getattr(page.wsgi_request.user, "email", None)


class QuickHasher(Argon2PasswordHasher):
    time_cost, memory_cost, parallelism = 1, 8, 1


@pytest.fixture(autouse=True)
def quick_passwords(settings):
    """Hash cheaply in this process. Deployments still hash at the real cost."""
    settings.PASSWORD_HASHERS = [f"{__name__}.QuickHasher"]


@pytest.fixture
def ada(clean_slate):
    return User.objects.create_user("ada@example.com", PASSWORD)


@pytest.fixture
def mailed(make_api, smtp, worker):
    """Sets up platform mail. Returns a function to find a code, or a pattern, in an address's last email."""
    api = make_api(tenant=platform())
    api.post("/providers", smtp.provider)
    api.put("/sender", {"from": "mail@platform.example"})

    def mailed(address, pattern=r"(?m)^[A-Z0-9-]{6,}(?=\s*$)"):
        worker.drain()
        texts = [mail.part("plain") for mail in smtp.received if mail.message["To"] == address]
        return re.search(pattern, texts[-1])[0]

    return mailed
