"""Creates tenants and the first operator, and describes them for the commands. Their secrets are shown only once."""

import json
import secrets
from dataclasses import dataclass, field

from django.conf import settings
from django.db import transaction

from tenants.keys import create_key
from tenants.lifecycle import create_tenant
from tenants.models import Tenant, User
from webhooks.signing import rotate_secret

OPERATOR_EMAIL = "admin@notifykit.localhost"
FIRST_TENANT_NAME = "My app"
FIRST_EMAIL = {"to": "ada@example.com", "subject": "Hello from NotifyKit", "body": "<p>It works.</p>"}


@dataclass(frozen=True)
class NewTenant:
    tenant: Tenant
    api_key: str = field(repr=False)
    test_api_key: str = field(repr=False)
    signing_secret: str = field(repr=False)


@dataclass(frozen=True)
class FirstStart:
    operator: User
    password: str = field(repr=False)
    new_tenant: NewTenant | None


@transaction.atomic
def onboard_tenant(name: str, *, plan: str = "unlimited", owner: User | None = None) -> NewTenant:
    tenant = create_tenant(name, plan=plan, owner=owner)
    _, api_key = create_key(tenant, name="First key", scope="full", by=owner)
    _, test_api_key = create_key(tenant, name="First test key", scope="send", test=True, by=owner)
    return NewTenant(tenant, api_key, test_api_key, rotate_secret(tenant))


@transaction.atomic
def onboard_operator() -> FirstStart | None:
    """Create the operator's login, and a first tenant if there is none. Return None if any user exists."""
    if User.objects.exists():
        return None
    password = secrets.token_urlsafe(18)
    operator = User.objects.create_superuser(OPERATOR_EMAIL, password)
    if Tenant.objects.filter(is_platform=False).exists():
        return FirstStart(operator, password, None)
    return FirstStart(operator, password, onboard_tenant(FIRST_TENANT_NAME, owner=operator))


def describe_tenant(new: NewTenant) -> str:
    return f"""\
Tenant: {new.tenant.name}
  Id              {new.tenant.id}
  API key         {new.api_key}
  Test API key    {new.test_api_key}
  Signing secret  {new.signing_secret}
"""


def describe_first_start(first: FirstStart, local_url: str) -> str:
    text = f"""\
Welcome to NotifyKit. Save these now: they are shown only once.

Sign in to the dashboard: {settings.PUBLIC_URL}/
  Email           {first.operator.email}
  Password        {first.password}
"""
    if first.new_tenant is None:
        return text
    # The local address works as pasted even while the public one has no proxy behind it yet.
    key_header = f"-H 'X-API-Key: {first.new_tenant.test_api_key}'"
    body = f"-H 'Content-Type: application/json' -d '{json.dumps(FIRST_EMAIL)}'"
    return f"""\
{text}
{describe_tenant(first.new_tenant)}
Send an email. With the test key it goes to the test inbox, and no further:

  curl {local_url}/api/v1/notifications/email {key_header} {body}

Read the inbox:

  curl {local_url}/api/v1/inbox {key_header}
"""
