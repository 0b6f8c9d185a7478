from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError, connection

from ops.backups import back_up

ON_POSTGRESQL = """\
DATABASE_URL is set, and this command is for the embedded database. On PostgreSQL:
  Back up with `pg_dump --format=custom`, and keep NOTIFYKIT_SECRET_KEY and NOTIFYKIT_ENCRYPTION_KEYS (or keys.env).
  Restore with `pg_restore` into an empty database.
  That copy is not paused. Before you start a worker, run `notifykit pause` or press "Pause everything" at /admin/."""


class Command(BaseCommand):
    help = "Copy the embedded database and its keys into one new file, while NotifyKit runs."
    requires_system_checks = ()  # They would create the database.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="A zip file that does not exist yet.")

    def handle(self, *, file: Path, **options: Any) -> None:
        if connection.vendor != "sqlite":
            raise CommandError(ON_POSTGRESQL)
        try:
            back_up(file)
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from None
        except DatabaseError as error:
            raise CommandError(f"Cannot copy the database: {error}.") from None
        self.stdout.write(f"Backed up to {file}. It holds the keys, so keep it as you would a password.")
