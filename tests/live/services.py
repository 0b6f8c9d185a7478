"""The services that `bin/test --live` tries, and the variables that each needs. It is imported before Django starts.

The keys have names of their own, so that a shell with an installation's settings lends the suite none of its keys.
"""

import os
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest

POLAR_SANDBOX = "https://sandbox-api.polar.sh"
PASSED_ON = ("NOTIFYKIT_ALLOWED_NETWORKS", "NOTIFYKIT_POLAR_VERSION")


@dataclass(frozen=True)
class Service:
    """`needs` and `settings` name its variables, after LIVE_<TYPE>_. Each of `settings` sets its NOTIFYKIT_ twin.

    `sink` is a provider's address for mail that nobody receives, with {} for a label. Without one, it needs TO.
    """

    label: str
    needs: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    sink: str = ""
    url: str = ""  # In place of NotifyKit's default.

    @property
    def type(self):
        return self.label.upper()

    @property
    def missing(self):
        return [f"LIVE_{self.type}_{name}" for name in self.settings + self.needs if not self.read(name)]

    @property
    def base_url(self):
        return os.environ.get(f"NOTIFYKIT_{self.type}_URL", "").strip() or self.url

    def read(self, name):
        return os.environ.get(f"LIVE_{self.type}_{name}", "").strip()

    def address(self, label):
        """Return an address that it is safe to mail."""
        return self.sink.format(label) or self.read("TO")


PROVIDERS = [
    Service("SendGrid", needs=("API_KEY", "FROM"), sink="{}@sink.sendgrid.net"),
    Service("Resend", needs=("API_KEY", "FROM"), sink="delivered+{}@resend.dev"),
    Service("Postmark", needs=("API_KEY", "FROM"), sink="{}@blackhole.postmarkapp.com"),
    Service(
        "SES", needs=("REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "FROM"), sink="success+{}@simulator.amazonses.com"
    ),
    Service("Mailgun", needs=("API_KEY", "DOMAIN", "FROM", "TO")),
    Service("SMTP", needs=("HOST", "USERNAME", "PASSWORD", "FROM", "TO")),
]
CHATS = [Service(label, needs=("SECRET_URL",)) for label in ("Slack", "Discord", "Teams")]
SMS_PROVIDERS = [
    Service("Twilio", needs=("ACCOUNT_SID", "AUTH_TOKEN", "FROM", "TO")),
    Service("Telnyx", needs=("API_KEY", "FROM", "TO")),
]
PAYSTACK = Service("Paystack", settings=("SECRET_KEY", "PLANS"), needs=("EMAIL",))
POLAR = Service("Polar", settings=("TOKEN", "PRODUCTS"), needs=("EMAIL",), url=POLAR_SANDBOX)
GATEWAYS = [PAYSTACK, POLAR]
MICROSOFT = Service("Microsoft", needs=("MAILBOX", "TENANT_ID", "CLIENT_ID", "CLIENT_SECRET"))
GOOGLE = Service("Google", needs=("MAILBOX", "SERVICE_ACCOUNT_KEY"))
GMAIL = Service("Gmail", needs=("MAILBOX", "CLIENT_ID", "CLIENT_SECRET", "REFRESH_TOKEN"))
FCM = Service("FCM", needs=("SERVICE_ACCOUNT_KEY", "TOKEN"))
WEBPUSH = Service("WebPush", needs=("SUBJECT", "PRIVATE_KEY", "SUBSCRIPTION"))
GITHUB = Service("GitHub", settings=("CLIENT_ID", "CLIENT_SECRET"))


def live_settings():
    """Return the settings that let NotifyKit reach the services whose variables are all set, and no others."""
    refuse_real_money()
    settings = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
    settings["NOTIFYKIT_RETRY_BASE_SECONDS"] = "2"  # The other tests' pace would hammer a real service.
    for service in *PROVIDERS, *SMS_PROVIDERS, *GATEWAYS, GITHUB:
        if not service.missing:
            settings[f"NOTIFYKIT_{service.type}_URL"] = service.base_url
            settings |= {f"NOTIFYKIT_{service.type}_{name}": service.read(name) for name in service.settings}
    for service, issuer in (MICROSOFT, "MICROSOFT"), (GOOGLE, "GOOGLE"), (GMAIL, "GOOGLE"), (FCM, "GOOGLE"):
        if not service.missing:
            settings[f"NOTIFYKIT_{issuer}_TOKEN_URL"] = os.environ.get(f"NOTIFYKIT_{issuer}_TOKEN_URL", "")
    if not FCM.missing:
        settings["NOTIFYKIT_FCM_URL"] = FCM.base_url
    return settings


def refuse_real_money():
    key = PAYSTACK.read("SECRET_KEY")
    if key and not key.startswith("sk_test_"):
        raise pytest.UsageError("LIVE_PAYSTACK_SECRET_KEY must be a test key, which begins with sk_test_.")
    # A Polar token does not show its mode, but works only at the host that made it.
    is_safe = POLAR.base_url.rstrip("/") == POLAR_SANDBOX or urlsplit(POLAR.base_url).hostname == "127.0.0.1"
    if POLAR.read("TOKEN") and not is_safe:
        raise pytest.UsageError("NOTIFYKIT_POLAR_URL must be unset, or be Polar's sandbox or a fake on 127.0.0.1.")


def for_each(services):
    """Return a mark that runs a test for each of these services, or skips it with the variables that are missing."""
    cases = []
    for service in services:
        reason = f"{service.label} needs {', '.join(service.missing)}"
        skip = pytest.mark.skipif(bool(service.missing), reason=reason)
        cases.append(pytest.param(service, id=service.label.lower(), marks=skip))
    return pytest.mark.parametrize("service", cases)
