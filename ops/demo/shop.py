"""A small shop's traffic. It enters through the same functions as the API's."""

import json
import math
import random
from contextlib import suppress
from datetime import timedelta
from itertools import count
from threading import Event

from django.utils import timezone

from emails.domains.actions import add_domain
from emails.message import Mailbox
from emails.senders import set_default_sender
from jobs.channels import Caller
from jobs.intake import enqueue, validate_batch
from jobs.pauses import pause
from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import RawJson
from notifykit.core.errors import Refusal
from ops.demo.channels import REACHABLE, add_channels, shipping_notices
from ops.demo.fakes import HOST, Fakes
from ops.demo.partners import PARTNER, add_partners, publish
from ops.demo.people import PEOPLE, add_people, mail_to_people
from ops.demo.workflows import REVIEWERS, add_workflows, answer_review
from providers.accounts import add_provider
from recipients.preferences.choices import Source
from recipients.suppressions.lists import add_suppression
from tenants.branding import change_branding
from tenants.models import Member, Tenant, User

NAME, DOMAIN = "Example Shop", "shop.example"


class Shop:
    def __init__(self, tenant: Tenant, fakes: Fakes) -> None:
        self.tenant, self.fakes = tenant, fakes
        self.random, self.orders = random.Random(1), count(20_418)

    def open(self) -> None:
        tenant = self.tenant
        tenant.name, tenant.jobs_per_month = NAME, 250_000
        tenant.save()
        change_branding(tenant, {"brandColor": "#0f766e"})
        add_provider(tenant, "SMTP", {"host": HOST, "port": self.fakes.mail, "security": "none"})
        add_domain(tenant, DOMAIN)
        set_default_sender(tenant, Mailbox(NAME, f"orders@{DOMAIN}"))
        Member.objects.create(tenant=tenant, user=User.objects.create_user(f"support@{DOMAIN}"), role="member")
        add_suppression(tenant, "email", "former-customer@example.com", "manual", source=Source.API)
        pause(tenant, campaign="loyalty-points", reason="Checking the balances before the rest go out")

        add_people(tenant, self.fakes)
        add_channels(tenant, self.fakes)
        self.send(mail_to_people())
        self.send([job for customer in PEOPLE for job in shipping_notices(customer, next(self.orders))])
        self.send(self.mailing("back-in-stock", "The enamel mug is back", 40, minutes=0))
        self.send(self.mailing("weekend-sale", "20% off everything this weekend", 900, minutes=8))
        self.send([self.points(1000 + number) for number in range(24)])
        self.send([self.invoice(next(self.orders)) for _ in range(8)])
        self.send([job for _ in range(10) for job in self.order()])
        self.send([self.sign_in_code(), self.order()[0], *shipping_notices(101, next(self.orders))], test=True)

        add_workflows(tenant)
        add_partners(tenant, self.fakes)
        for event_type in ["order.paid"] * 6 + ["order.refunded", "payout.sent"]:
            self.tell_partners(event_type)

    def trade(self, until: Event) -> None:
        """Send a few orders and a sign-in code every second, and now and then shipping notices and a trigger."""
        for second in count():
            busyness = 1.2 + math.sin(second / 25) * 0.7
            jobs = [job for _ in range(round(self.random.uniform(0, 2) * busyness)) for job in self.order()]
            with suppress(Refusal):  # A visitor may have removed the provider.
                self.send([*jobs, self.sign_in_code()])
                if second % 10 == 9:
                    self.tell_partners("order.paid")
                if second % 8 == 7:
                    answer_review(self.tenant, f"customer-{self.random.choice(REVIEWERS)}")
            if second % 5 == 4:
                for notice in shipping_notices(self.random.choice(REACHABLE), next(self.orders)):
                    with suppress(Refusal):  # Singly, so that one channel's refusal does not stop the others.
                        self.send([notice])
            if until.wait(1):
                return

    def send(self, notifications: list[Fields], *, test: bool = False) -> None:
        caller = Caller(self.tenant, test=test)
        enqueue(caller, validate_batch(caller, {"notifications": notifications}))

    def tell_partners(self, event_type: str) -> None:
        for partner in PARTNER, "linen-mill":
            publish(self.tenant, partner, event_type, order=next(self.orders), totalCents=self.random.randrange(9000))

    def order(self) -> list[Fields]:
        number, total = next(self.orders), self.random.randrange(900, 14_000)
        text = f"Thank you. We have your payment of €{total / 100:.2f}, and will write again when the parcel leaves."
        jobs = [
            email(self.customer(), f"Order {number} is confirmed", text),
            webhook(self.fakes.warehouse, "order.paid", order=number, totalCents=total),
        ]
        return [*jobs, self.invoice(number)] if self.random.random() < 0.03 else jobs

    def invoice(self, order: int) -> Fields:
        return webhook(self.fakes.accounting, "invoice.created", order=order) | {"maxAttempts": 8}

    def points(self, customer: int) -> Fields:
        job = webhook(self.fakes.loyalty, "points.added", customer=customer, points=self.random.randrange(5, 200))
        return job | {"campaign": "loyalty-points"}

    def sign_in_code(self) -> Fields:
        text = f"Your code is {self.random.randrange(10**6):06}. It works for ten minutes."
        return email(self.customer(), "Your sign-in code", text) | {"priority": "critical"}

    def mailing(self, campaign: str, subject: str, size: int, *, minutes: int) -> list[Fields]:
        now, gap = timezone.now(), timedelta(minutes=minutes) / size
        return [
            email(1000 + index, subject, "Come and have a look, while stocks last.")
            | {"campaign": campaign, "priority": "low", "sendAt": (now + gap * index).isoformat()}
            for index in range(size)
        ]

    def customer(self) -> int:
        return self.random.randrange(1000, 9000)


def email(customer: int, subject: str, text: str) -> Fields:
    html = f'<div style="font-family: sans-serif; padding: 16px"><h2>{subject}</h2><p>{text}</p><p>{NAME}</p></div>'
    return {"type": "email", "to": f"customer-{customer}@example.com", "subject": subject, "html": html}


def webhook(port: int, event: str, **data: int) -> Fields:
    url = f"http://{HOST}:{port}/hooks/{event.partition('.')[0]}"
    payload = RawJson(json.dumps({"event": event, **data}, separators=(",", ":")))
    return {"type": "webhook", "url": url, "payload": payload}
