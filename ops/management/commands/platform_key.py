from typing import Any

from django.core.management import BaseCommand

from notifykit.core import startup
from tenants.keys import create_key
from tenants.lifecycle import platform


class Command(BaseCommand):
    help = "Print a new API key for the platform itself, with which to set up its providers, domain and sender."

    def handle(self, **options: Any) -> None:
        startup.check_ready()
        _, key = create_key(platform(), name="From the command line")
        self.stdout.write(key)
