"""The steps from a new tenant to its first delivered message."""

from string import Template
from typing import NamedTuple
from uuid import UUID

from django.conf import settings

from emails.intake import Intake
from emails.message import CHANNEL, Mailbox
from jobs.channels import Caller
from jobs.intake import enqueue, validate
from notifykit.core.errors import Refusal
from tenants.limits import check_send_rate
from tenants.models import Tenant

# A first request, to copy.
SNIPPETS = {
    "curl": """\
curl $url \\
  -H "X-API-Key: $$NOTIFYKIT_API_KEY" \\
  -H "Content-Type: application/json" \\
  -d '{"to": "you@example.com",
       "subject": "Hello",
       "html": "<p>It works.</p>"}'""",
    "python": """\
import os
import requests

reply = requests.post(
    "$url",
    headers={"X-API-Key": os.environ["NOTIFYKIT_API_KEY"]},
    json={
        "to": "you@example.com",
        "subject": "Hello",
        "html": "<p>It works.</p>",
    },
)
print(reply.json())""",
    "javascript": """\
const reply = await fetch("$url", {
  method: "POST",
  headers: {
    "X-API-Key": process.env.NOTIFYKIT_API_KEY,
    "Content-Type": "application/json",
  },
  body: JSON.stringify({
    to: "you@example.com",
    subject: "Hello",
    html: "<p>It works.</p>",
  }),
});
console.log(await reply.json());""",
}
TEST_EMAIL = {"subject": "Hello from NotifyKit", "html": "<p>It works. This is the test email that you asked for.</p>"}


class Step(NamedTuple):
    title: str
    state: str  # "to do", "done" or "not needed"
    text: str
    page: str


class Checklist(NamedTuple):
    steps: list[Step]
    sender: Mailbox | None
    snippets: dict[str, str]


def checklist_of(tenant: Tenant) -> Checklist:
    sender = live_sender(tenant)
    steps = [key_step(tenant), provider_step(tenant), domain_step(tenant, sender)]
    url = f"{settings.PUBLIC_URL}/api/v1/notifications/email"
    snippets = {language: Template(code).substitute(url=url) for language, code in SNIPPETS.items()}
    return Checklist(steps, sender, snippets)


def send_test_email(tenant: Tenant, to: str) -> tuple[UUID, bool]:
    """Send an email, under the API's rate limit. Return its job's id, and whether it is live."""
    caller = Caller(tenant, test=live_sender(tenant) is None)
    check_send_rate(tenant, test=caller.test)
    [receipt] = enqueue(caller, [validate(caller, CHANNEL, {"to": to, **TEST_EMAIL})])
    return receipt.job_id, not caller.test


def live_sender(tenant: Tenant) -> Mailbox | None:
    """Return the From address of a live email, or None if the tenant cannot send one."""
    try:
        return Intake(Caller(tenant, test=False)).sender_for({}, ())
    except Refusal:
        return None


def key_step(tenant: Tenant) -> Step:
    title = "Create an API key"
    if tenant.is_platform:
        return Step(title, "not needed", "NotifyKit sends its own mail without one.", "keys")
    state = "done" if tenant.keys.filter(revoked_at=None, test=False).exists() else "to do"
    return Step(title, state, "Your app sends it with each request.", "keys")


def provider_step(tenant: Tenant) -> Step:
    title = "Add an email provider"
    if not tenant.limits.own_providers:
        return Step(title, "not needed", f"The {tenant.plan} plan sends through this service's own.", "providers")
    state = "done" if tenant.providers.filter(channel=CHANNEL).exists() else "to do"
    text = "A hosted service or any SMTP server. SMS and push have their own. Webhooks, chat and the feed need none."
    return Step(title, state, text, "providers")


def domain_step(tenant: Tenant, sender: Mailbox | None) -> Step:
    title = "Add your domain"
    if not tenant.limits.own_providers:
        return Step(title, "not needed", f"The {tenant.plan} plan sends from this service's address.", "domains")
    if sender and (domain := tenant.domains.filter(name=sender.domain, usable=True).first()):
        if domain.status == domain.Status.VERIFIED:
            return Step(title, "done", f"You can send from {domain}.", "domains")
        return Step(
            title, "done", f"{domain} is {domain.status}. Your provider decides whether to take its email.", "domains"
        )
    if sender:
        return Step(
            title, "not needed", f"Your provider decides whether to take email from {sender.domain}.", "domains"
        )
    if tenant.providers.filter(channel=CHANNEL, manages_domains=False).exists():
        return Step(title, "to do", "Just name it. We cannot check it, so set it up at your provider.", "domains")
    return Step(title, "to do", "Publish its DNS records, so that your email is trusted.", "domains")
