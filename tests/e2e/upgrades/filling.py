"""Puts a row in every table, as the product does. A new table needs a step here."""

from datetime import timedelta
from urllib.parse import urlsplit

from allauth.account.models import EmailConfirmation
from allauth.socialaccount.models import SocialAccount, SocialApp, SocialToken
from django.contrib.auth.models import Group, Permission
from django.utils import timezone

from billing.quota_warnings import warn_of_quotas
from campaigns.uploads import CHECK
from jobs import alerts
from jobs.engine.worker import Worker
from jobs.monitoring.health import check_health
from jobs.monitoring.samples import sample_backlog
from notifykit.core.encryption import check_keys
from operations.kinds import Run, run_now
from ops.onboarding import onboard_tenant
from tenants.deletion import delete_tenant
from tenants.members import invite
from tenants.models import Tenant, User
from tests.billing.conftest import Shop
from tests.campaigns.conftest import TEMPLATE, people, post_file
from tests.dashboard.accounts.conftest import confirmed, sign_in
from tests.dashboard.accounts.test_two_factor import code_for
from tests.e2e.upgrades.snapshots import EMAIL, PASSWORD, TOKEN
from tests.support.client import Api


def done(reply):
    assert reply.status_code < 300, reply
    return reply.data


def add_people():
    """Gives the operator's tenant, and the secret of their second factor."""
    check_keys()
    operator = User.objects.create_superuser(EMAIL, PASSWORD)
    new = onboard_tenant("Okafor & Lund", owner=operator)
    invite(new.tenant, "kim@shop.example", "member", by=operator)
    client = confirmed(sign_in(EMAIL, PASSWORD).client)
    secret = client.get("/accounts/2fa/totp/activate/").context["form"].secret
    client.post("/accounts/2fa/totp/activate/", {"code": code_for(secret)})
    client.post("/admin/pause/")
    client.post("/admin/resume/")

    # Django's and allauth's own tables, which no everyday flow fills.
    group, permission = Group.objects.create(name="Support"), Permission.objects.get(codename="view_tenant")
    group.permissions.add(permission)
    operator.groups.add(group)
    operator.user_permissions.add(permission)
    EmailConfirmation.create(operator.emailaddress_set.get())
    app = SocialApp.objects.create(provider="retired", name="Retired", client_id="1")
    account = SocialAccount.objects.create(user=operator, provider="github", uid="1")
    SocialToken.objects.create(app=app, account=account, token="revoked")
    return new, secret


def add_history(new, far_side, vendor, worker):
    api = Api(new.api_key)
    vendor.add_domain("shop.example")
    done(api.post("/providers", vendor.provider))
    done(api.patch(f"/providers/{vendor.type}", {"eventSecret": vendor.event_secret}))
    done(api.post("/providers", far_side.provider))
    done(api.post("/domains", {"domain": "shop.example"}))
    done(api.put("/sender", {"from": "Shop <billing@shop.example>"}))
    done(api.post("/suppressions", {"email": "gone@example.com"}))
    done(api.post("/suppressions", {"email": "forgotten@example.com"}))
    done(api.post("/erasures", {"email": "forgotten@example.com"}))

    api.send_email(subject="Grüße 🚚", campaign="spring", idempotencyKey="receipt-1")
    api.send_webhook(url=far_side.url, headers={"Authorization": TOKEN})
    Api(new.test_api_key).send_email()
    worker.drain()
    headers, body = vendor.event("hard_bounce", vendor.received[-1])
    done(Api(None).post(f"/webhooks/{vendor.type.lower()}/{new.tenant.id}", raw=body, headers=headers))
    far_side.receiver.reply_with(410)
    api.send_webhook(url=f"{far_side.url}/gone")
    worker.drain()


def add_campaign(api, vendor, tenant, worker):
    """Gives the path of an unsubscribe link that was mailed, and has not been used."""
    done(api.put("/templates/sale", TEMPLATE))
    done(post_file(api, people(2)))
    worker.drain()
    bounced, kept = vendor.received[-2:]
    headers, body = vendor.event("hard_bounce", bounced)
    done(Api(None).post(f"/webhooks/{vendor.type.lower()}/{tenant.id}", raw=body, headers=headers))
    run_now(CHECK, Run(tenant, {"campaign": "sale", "template": "sale"}, people(1, start=2).encode()))
    return urlsplit(kept.headers["List-Unsubscribe"].strip("<>")).path


def add_waiting_event(api, far_side):
    """Gives its endpoint's secret, and the id of its job."""
    endpoint = done(api.post("/endpoints", {"url": f"{far_side.url}/orders", "eventTypes": ["order.*"]}))
    done(api.post("/events", {"type": "order.paid", "data": {"order": 7}}))
    return endpoint["secret"], done(api.get("/notifications/jobs"))["data"][0]["id"]


def add_billing(gateway, far_side):
    new = onboard_tenant("Ada & Co", plan="free", owner=User.objects.get(email=EMAIL))
    Shop(new.tenant).buy(gateway)
    Tenant.objects.filter(id=new.tenant.id).update(jobs_per_month=1)
    api = Api(new.api_key)
    done(api.post("/pauses", {}))
    api.send_webhook(url=far_side.url)
    list(warn_of_quotas())

    leaver = onboard_tenant("Left & Gone", plan="free").tenant
    Shop(leaver).checkout(gateway)
    delete_tenant(leaver)


def add_waiting_jobs(api, far_side):
    """Gives the ids of those that are ready to go."""
    later = (timezone.now() + timedelta(days=30)).isoformat()
    api.send_webhook(url=far_side.url, sendAt=later, orderingKey="order-7")
    api.send_webhook(url=far_side.url, orderingKey="order-7")
    done(api.post(f"/notifications/jobs/{api.send_webhook(url=far_side.url)['jobId']}/cancel"))
    done(api.post("/pauses", {"campaign": "autumn", "reason": "Wrong prices"}))
    fields = {"to": "cy@example.com", "template": "sale", "variables": {"first_name": "Cy"}, "provider": "SMTP"}
    templated = done(api.post("/notifications/email", fields))["jobId"]
    done(api.put("/templates/sale", TEMPLATE | {"subject": "Edited since"}))
    return [
        api.send_webhook(url=far_side.url, headers={"Authorization": TOKEN}, payload={"to": "東京"})["jobId"],
        api.send_email(to="bob@example.com", subject="Your receipt", provider="SMTP")["jobId"],
        templated,
    ]


def add_upkeep():
    sample_backlog()
    check_health.__wrapped__()
    alerts.report_trouble("billing", "The subscription of Ada & Co could not be checked.")
    worker = Worker()
    worker.heartbeat.name = "worker-1:1"  # In place of this machine's name.
    worker.keep_leases()
