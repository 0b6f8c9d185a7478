import os
import sys
from getpass import getpass
from typing import Any
from uuid import uuid4

from django.core.management import BaseCommand, CommandError, CommandParser

from emails.message import Email, Mailbox, parse_mailbox
from jobs.outcomes import Accepted
from notifykit.core.api.fields import Fields, validated
from notifykit.core.errors import Refusal
from providers.base import ADAPTERS, SendIds

SMTP_OPTIONS = ("host", "port", "security", "username")


class Command(BaseCommand):
    help = "Try an account at an email provider. The key comes from PROVIDER_KEY or a prompt, and nothing is stored."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["check"])
        parser.add_argument("type", type=str.upper, choices=list(ADAPTERS))
        parser.add_argument("--from", dest="sender", help="With --to, also send one email.")
        parser.add_argument("--to")
        for name in SMTP_OPTIONS:
            parser.add_argument(f"--{name}", type=int if name == "port" else str, help="For SMTP.")

    def handle(self, **options: Any) -> None:
        adapter, email = ADAPTERS[options["type"]], trial_email(options)
        try:
            credentials = validated(adapter.schema, given_credentials(options))
            abilities = adapter.check(credentials)
        except Refusal as refusal:
            raise CommandError(str(refusal)) from None
        self.stdout.write("The provider takes these credentials.")
        self.stdout.write(f"Can manage domains: {'yes' if abilities.manages_domains else 'no'}")
        self.stdout.write(f"Can register for events: {'yes' if abilities.registers_events else 'no'}")
        if email:
            outcome = adapter.send(credentials, email, SendIds(job=uuid4(), send=uuid4())).outcome
            if not isinstance(outcome, Accepted):
                raise CommandError(f"The email was not confirmed ({outcome.code}). {outcome.reason}")
            self.stdout.write(f"The email to {email.to[0]} was accepted, as {outcome.message_id}")


def given_credentials(options: Fields) -> Fields:
    given = {name: options[name] for name in SMTP_OPTIONS if options[name] is not None}
    if options["type"] == "SMTP":
        return {**given, "password": secret("Password")} if options["username"] else given
    if options["type"] == "POSTMARK":
        given["accountToken"] = os.environ.get("PROVIDER_ACCOUNT_TOKEN") or None
    return {**given, "apiKey": secret("API key")}


def secret(name: str) -> str:
    """Never an argument, which the process list and the shell's history would show."""
    if key := os.environ.get("PROVIDER_KEY"):
        return key
    if not sys.stdin.isatty():
        raise CommandError("Set PROVIDER_KEY, or run this in a terminal to be asked for it.")
    return getpass(f"{name}: ")


def trial_email(options: Fields) -> Email | None:
    if not (options["sender"] or options["to"]):
        return None
    sender, to = mailbox("--from", options["sender"]), mailbox("--to", options["to"])
    return Email(sender, (to,), "NotifyKit provider check", text=f"NotifyKit can send through {options['type']}.")


def mailbox(option: str, text: str | None) -> Mailbox:
    if not text:
        raise CommandError(f"To send an email, give {option} too.")
    try:
        return parse_mailbox(text.strip())
    except ValueError as error:
        raise CommandError(f"{option}: {error}") from None
