import os
import re
import sys
from getpass import getpass
from typing import Any
from uuid import uuid4

from django.core.management import BaseCommand, CommandError, CommandParser
from rest_framework import serializers

from jobs.outcomes import Accepted
from notifykit.core.api.fields import Fields, validated
from notifykit.core.errors import Invalid, Refusal
from providers.base import ADAPTERS, EVENT_SECRET, Adapter, OutgoingMessage, SendIds, nested
from providers.channel import channel_named


class Command(BaseCommand):
    help = "Try an account at a provider. The key comes from PROVIDER_KEY or a prompt, and nothing is stored."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["check"])
        parser.add_argument("type", type=str.upper, choices=list(ADAPTERS))
        parser.add_argument("--from", help="With --to, also send one message.")
        parser.add_argument("--to")
        fields = {name: field for adapter in ADAPTERS.values() for name, field in adapter.paths.items()}
        for name, field in fields.items():
            if name != "from" and not is_hidden(field):
                kind = int if isinstance(field, serializers.IntegerField) else str
                parser.add_argument(f"--{snake_case(name).replace('_', '-')}", dest=name, type=kind)

    def handle(self, **options: Any) -> None:
        adapter = ADAPTERS[options["type"]]
        message = trial_message(adapter, options["from"], options["to"])
        try:
            credentials = credentials_for(adapter, options)
            abilities = adapter.check(credentials)
        except Refusal as refusal:
            raise CommandError(str(refusal)) from None
        self.stdout.write("The provider takes these credentials.")
        self.stdout.write(f"Can manage domains: {'yes' if abilities.manages_domains else 'no'}")
        self.stdout.write(f"Can register for events: {'yes' if abilities.registers_events else 'no'}")
        if abilities.send_rate:
            self.stdout.write(f"Recipients a second: {abilities.send_rate:g}")
        if abilities.notice:
            self.stdout.write(abilities.notice)
        if message:
            outcome = adapter.send(credentials, message, SendIds(job=uuid4(), send=uuid4())).outcome
            if not isinstance(outcome, Accepted):
                raise CommandError(f"The {adapter.channel} was not confirmed ({outcome.code}). {outcome.reason}")
            self.stdout.write(f"The {adapter.channel} to {options['to']} was accepted, as {outcome.message_id}")


def is_hidden(field: Any) -> bool:
    """Return whether a field is too secret for an argument, which the process list and a shell's history show."""
    return bool(field.write_only and field.style.get("input_type") != "text")


def snake_case(name: str) -> str:
    return re.sub("([A-Z])", r"_\1", name).lower().replace(".", "_")


def credentials_for(adapter: Adapter[Any], options: Fields) -> Fields:
    """Return the credentials. The key is the first hidden field that they lack. Any other is in PROVIDER_<NAME>."""
    hidden = [name for name, field in adapter.paths.items() if is_hidden(field) and name != EVENT_SECRET]
    given = {name: options[name] for name, field in adapter.paths.items() if not is_hidden(field)}
    given |= {name: os.environ.get(f"PROVIDER_{snake_case(name).upper()}") or None for name in hidden[1:]}
    given = {name: value for name, value in given.items() if value is not None}
    try:
        return validated(adapter.schema, nested(given))
    except Invalid as refusal:
        lacking = {problem.field for problem in refusal.problems} - given.keys()
        if not (key := next((name for name in hidden if name in lacking), None)):
            raise
    return validated(adapter.schema, nested(given | {key: read_key(adapter.paths[key].label)}))


def read_key(label: str) -> str:
    if key := os.environ.get("PROVIDER_KEY"):
        return key
    if not sys.stdin.isatty():
        raise CommandError("Set PROVIDER_KEY, or run this in a terminal to be asked for it.")
    return getpass(f"{label}: ")


def trial_message(adapter: Adapter[Any], sender: str | None, to: str | None) -> OutgoingMessage | None:
    addresses = {"--to": to} if "from" in adapter.fields else {"--from": sender, "--to": to}  # Or it is a credential.
    if not any(addresses.values()):
        return None
    if not all(addresses.values()):
        raise CommandError(f"To send, give {'--to' if sender else '--from'} too.")
    channel = channel_named(adapter.channel)
    for option, address in addresses.items():
        try:
            channel.normalize_address(address or "")
        except ValueError as error:
            raise CommandError(f"{option}: {error}") from None
    text = f"NotifyKit can send through {adapter.type}."
    message: OutgoingMessage | None = channel.trial_message(sender or "", to or "", text)
    if message is None:
        raise CommandError(f"This command cannot send {adapter.channel}. Leave out --from and --to.")
    return message
