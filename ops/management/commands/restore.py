from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connection

from ops.backups import HOW_TO_RESUME, restore
from ops.management.commands.backup import ON_POSTGRESQL


class Command(BaseCommand):
    help = "Unpack a backup into a data folder that holds no installation. It starts paused."
    requires_system_checks = ()  # They would create the database.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="Made by `notifykit backup`.")

    def handle(self, *, file: Path, **options: Any) -> None:
        if connection.vendor != "sqlite":
            raise CommandError(ON_POSTGRESQL)
        try:
            restore(file)
        except OSError as error:
            raise CommandError(f"Cannot restore {file} into {settings.DATA_DIR}: {error}.") from None
        self.stdout.write(f"Restored into {settings.DATA_DIR}. Start it with `notifykit start`.")
        self.stdout.write("Sending is paused, because its waiting jobs may have been sent since the backup.")
        self.stdout.write(HOW_TO_RESUME)
