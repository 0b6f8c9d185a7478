from typing import Any

from django.core.management import BaseCommand

from notifykit.core.api.openapi import document_as_json


class Command(BaseCommand):
    help = "Print the API's OpenAPI document, to generate a client from. It needs no database."
    requires_system_checks = ()

    def handle(self, **options: Any) -> None:
        self.stdout.write(document_as_json().decode())
