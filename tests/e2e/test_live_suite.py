"""`bin/test --live`, run as a maintainer runs it, with each service's base URL at its fake."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from ops.management.commands.provider import snake_case
from tests.live.keys import masked
from tests.live.services import POLAR_SANDBOX, live_settings
from tests.support import push
from tests.support.chat import FAKE_CHATS
from tests.support.migrated import ROOT
from tests.support.oauth import live_variables
from tests.support.setups import is_setting
from tests.support.vendors import FAKES
from tests.support.vendors.base import answer

pytestmark = pytest.mark.only_on("embedded")

OWN_ADDRESS = "maintainer@shop.example"
SINKS = re.compile(
    r"\w+@sink\.sendgrid\.net|delivered\+\w+@resend\.dev|\w+@blackhole\.postmarkapp\.com"
    r"|success\+\w+@simulator\.amazonses\.com"
)
# Pays at a checkout, or signs in, and follows the redirect back.
PERSON = "import sys, urllib.request as web; web.urlopen(sys.argv[1], b'' if '/pay/' in sys.argv[1] else None)"


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for name in [name for name in os.environ if name.startswith("LIVE_")]:
        monkeypatch.delenv(name)


def run(variables, *arguments, program=("bin/test", "--live")):
    """Return the suite's exit status and all that it printed."""
    env = {name: value for name, value in os.environ.items() if not is_setting(name) and not name.startswith("PYTEST_")}
    env["PIP_NO_INDEX"] = "1"  # bin/test would otherwise fetch what a stale .venv lacks.
    command = [*program, "-p", "no:cacheprovider", "--color=no", *arguments]
    done = subprocess.run(command, cwd=ROOT, env=env | variables, capture_output=True, text=True, timeout=240)
    return done.returncode, done.stdout + done.stderr


def provider_variables(fake):
    fields = {"from": "billing@shop.example", **fake.provider}
    prefix = f"LIVE_{fields.pop('type')}_"
    return {prefix + snake_case(name).upper(): str(value) for name, value in fields.items()}


def vendor_variables(fake):
    fake.add_domain("shop.example")
    return provider_variables(fake) | {f"NOTIFYKIT_{fake.type}_URL": fake.url}


def setting_variables(fake):
    return {name if "_URL" in name else name.replace("NOTIFYKIT", "LIVE"): value for name, value in fake.env.items()}


def gateway_variables(fake):
    return setting_variables(fake) | {f"LIVE_{fake.name.upper()}_EMAIL": OWN_ADDRESS}


def test_it_passes_mails_no_stranger_and_cleans_up(request, smtp, paystack, polar, github):
    vendors = [request.getfixturevalue(name) for name in FAKES]
    variables = provider_variables(smtp) | gateway_variables(paystack) | gateway_variables(polar)
    variables |= setting_variables(github)
    variables |= live_variables(request.getfixturevalue("microsoft"), request.getfixturevalue("google"))
    variables |= push.live_variables(request.getfixturevalue("fcm"), request.getfixturevalue("push_service"))
    variables |= dict.fromkeys(("LIVE_SMTP_TO", "LIVE_MAILGUN_TO"), OWN_ADDRESS)
    variables |= {"LIVE_BROWSER": shlex.join([sys.executable, "-c", PERSON])}
    for vendor in vendors:
        variables |= vendor_variables(vendor)
    chats = list(map(request.getfixturevalue("make_chat"), FAKE_CHATS))
    variables |= {f"LIVE_{chat.name.upper()}_SECRET_URL": chat.add_room() for chat in chats}
    for carrier in (carriers := [request.getfixturevalue(name) for name in ("twilio", "telnyx")]):
        variables |= provider_variables(carrier) | {f"NOTIFYKIT_{carrier.type}_URL": carrier.url}
        variables[f"LIVE_{carrier.type}_TO"] = "+12025550123"
    request.getfixturevalue("resend").reply_with(429, "ok")

    status, printed = run(variables)

    assert status == 0, printed
    assert "skipped" not in printed
    for vendor in vendors:
        addresses = [address for email in vendor.received for address in email.to + email.cc + email.bcc]
        assert addresses
        assert set(addresses) == {OWN_ADDRESS} if vendor.type == "MAILGUN" else all(map(SINKS.fullmatch, addresses))
        assert (list(vendor.domains), vendor.webhooks) == (["shop.example"], [])
    assert [[sms.to for sms in carrier.received] for carrier in carriers] == [["+12025550123"]] * 2
    assert [email.recipients for email in smtp.received] == [[OWN_ADDRESS]]
    assert [len(chat.posts) for chat in chats] == [2, 2, 2]
    assert (len(paystack.charges), len(polar.charges)) == (1, 1)
    assert (paystack.billing(), polar.running(), polar.customers) == ([], [], [])
    assert (github.requests[-1].status, github.tokens) == (204, set())


def test_it_skips_by_name_and_a_failure_shows_no_key_and_leaves_nothing(resend, paystack, github, clock):
    def verify_without_dns(request, remote_id):
        resend.domain_with(remote_id).verified = True
        return answer(200, {})

    resend.verify_domain = verify_without_dns
    paystack.subscribe(paystack.customer(OWN_ADDRESS), "PLN_indie", clock.now())
    paystack.manage_link = lambda *_: answer(500, {"status": False})
    variables = vendor_variables(resend) | gateway_variables(paystack) | {"LIVE_SMTP_HOST": "127.0.0.1"}
    variables["LIVE_BROWSER"] = shlex.join([sys.executable, "-c", PERSON])

    status, printed = run(variables | github.env, "--showlocals", "--tb=long")

    assert (status, " 2 failed, " in printed) == (1, True), printed
    assert set(re.findall(r": (\w+ needs LIVE.*)", printed)) == {
        "SendGrid needs LIVE_SENDGRID_API_KEY, LIVE_SENDGRID_FROM",
        "Postmark needs LIVE_POSTMARK_API_KEY, LIVE_POSTMARK_FROM",
        "SES needs LIVE_SES_REGION, LIVE_SES_ACCESS_KEY_ID, LIVE_SES_SECRET_ACCESS_KEY, LIVE_SES_FROM",
        "Mailgun needs LIVE_MAILGUN_API_KEY, LIVE_MAILGUN_DOMAIN, LIVE_MAILGUN_FROM, LIVE_MAILGUN_TO",
        "SMTP needs LIVE_SMTP_USERNAME, LIVE_SMTP_PASSWORD, LIVE_SMTP_FROM, LIVE_SMTP_TO",
        "Twilio needs LIVE_TWILIO_ACCOUNT_SID, LIVE_TWILIO_AUTH_TOKEN, LIVE_TWILIO_FROM, LIVE_TWILIO_TO",
        "Telnyx needs LIVE_TELNYX_API_KEY, LIVE_TELNYX_FROM, LIVE_TELNYX_TO",
        "Microsoft needs LIVE_MICROSOFT_MAILBOX, LIVE_MICROSOFT_TENANT_ID, LIVE_MICROSOFT_CLIENT_ID, "
        "LIVE_MICROSOFT_CLIENT_SECRET",
        "Google needs LIVE_GOOGLE_MAILBOX, LIVE_GOOGLE_SERVICE_ACCOUNT_KEY",
        "Gmail needs LIVE_GMAIL_MAILBOX, LIVE_GMAIL_CLIENT_ID, LIVE_GMAIL_CLIENT_SECRET, LIVE_GMAIL_REFRESH_TOKEN",
        "Slack needs LIVE_SLACK_SECRET_URL",
        "Discord needs LIVE_DISCORD_SECRET_URL",
        "Teams needs LIVE_TEAMS_SECRET_URL",
        "FCM needs LIVE_FCM_SERVICE_ACCOUNT_KEY, LIVE_FCM_TOKEN",
        "WebPush needs LIVE_WEBPUSH_SUBJECT, LIVE_WEBPUSH_PRIVATE_KEY, LIVE_WEBPUSH_SUBSCRIPTION",
        "Polar needs LIVE_POLAR_TOKEN, LIVE_POLAR_PRODUCTS, LIVE_POLAR_EMAIL",
        "GitHub needs LIVE_GITHUB_CLIENT_ID, LIVE_GITHUB_CLIENT_SECRET",  # An installation's own keys do not count.
    }
    assert "{'apiKey': '********" in printed
    assert resend.provider["apiKey"][-8:] not in printed
    assert list(resend.domains) == ["shop.example"]
    assert [row["status"] for row in paystack.subscriptions] == ["active", "non-renewing"]


def test_nothing_of_it_runs_without_the_option_and_nothing_else_with_it(resend):
    variables, python = vendor_variables(resend), (sys.executable, "-m", "pytest")

    without, _ = run(variables, "tests/live", program=python)
    others, _ = run(variables, "tests/emails/adapters/test_keys.py")

    assert without == others == pytest.ExitCode.NO_TESTS_COLLECTED
    assert resend.requests == []


def test_it_refuses_to_start_where_money_may_be_real(paystack, polar):
    paystack.key = "sk_live_0123456789"
    for variables, reason in [
        (gateway_variables(paystack) | {"LIVE_PAYSTACK_SECRET_KEY": paystack.key}, "must be a test key"),
        (gateway_variables(polar) | {"NOTIFYKIT_POLAR_URL": f"http://localhost:{polar.receiver.port}"}, "sandbox"),
    ]:
        status, printed = run(variables)
        assert (status, reason in printed, paystack.key in printed) == (pytest.ExitCode.USAGE_ERROR, True, False)
    assert paystack.receiver.received == polar.receiver.received == []


def test_polar_is_its_sandbox_by_default(monkeypatch):
    monkeypatch.delenv("NOTIFYKIT_POLAR_URL")
    for name in "TOKEN", "PRODUCTS", "EMAIL":
        monkeypatch.setenv(f"LIVE_POLAR_{name}", "set")

    assert live_settings()["NOTIFYKIT_POLAR_URL"] == POLAR_SANDBOX


def test_a_key_is_masked_even_when_it_is_cut_short(monkeypatch):
    monkeypatch.setenv("LIVE_RESEND_API_KEY", "re_0123456789abcdefghij\n")
    monkeypatch.setenv("LIVE_SMTP_PASSWORD", "hunter2")
    monkeypatch.setenv("LIVE_POLAR_TOKEN", "")

    assert masked("'re_012345...cdefghij' or hunter2") == "'*********...********' or *******"
