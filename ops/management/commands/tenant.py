import json
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from notifykit.core.errors import Invalid
from notifykit.core.startup import check_ready
from ops.onboarding import describe_tenant, onboard_tenant
from tenants.lifecycle import clean_name
from tenants.plans import PLANS


class Command(BaseCommand):
    help = "Manage tenants."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(required=True)
        create = actions.add_parser("create", help="Create a tenant, and print its keys once.")
        create.add_argument("name")
        create.add_argument("--plan", choices=list(PLANS), default="unlimited", help="Default: %(default)s.")
        create.add_argument("--json", action="store_true", dest="as_json", help="Print one JSON object.")

    def handle(self, *, name: str, plan: str, as_json: bool, **options: Any) -> None:
        try:
            name = clean_name(name)
        except Invalid as refusal:
            raise CommandError(str(refusal)) from None
        check_ready()
        new = onboard_tenant(name, plan=plan)
        if as_json:
            secrets = {"apiKey": new.api_key, "testApiKey": new.test_api_key, "signingSecret": new.signing_secret}
            self.stdout.write(json.dumps({"id": str(new.tenant.id), **secrets}))
        else:
            self.stdout.write(f"Save these now: they are shown only once.\n\n{describe_tenant(new)}")
