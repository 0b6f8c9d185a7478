from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connection

from notifykit import databases
from notifykit.core.startup import moved_file
from ops.backups import embedded_file
from ops.move_to_postgresql import move


class Command(BaseCommand):
    help = "Move the embedded database into an empty PostgreSQL database. Stop NotifyKit first."
    requires_system_checks = ()  # They would create the database.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("url", nargs="?", help="As in postgres://user:password@host/name. Default: DATABASE_URL.")

    def handle(self, *, url: str | None, **options: Any) -> None:
        target = target_settings(url)
        if not (embedded_file().exists() or moved_file().exists()):
            raise CommandError(f"There is no database in {settings.DATA_DIR}. Set NOTIFYKIT_DATA_DIR.")
        rows = move(target)
        keys = f" They are in {settings.KEYS_FILE}." if settings.KEYS_FILE.exists() else ""
        self.stdout.write(f"""\
Moved {rows:,} rows, and checked the count of every table. Next:
  1. Set DATABASE_URL to that database, in the environment or in .env.
  2. Keep NOTIFYKIT_SECRET_KEY and NOTIFYKIT_ENCRYPTION_KEYS, and give them to every machine.{keys}
  3. Run `notifykit start`. Or set REDIS_URL too, and run `notifykit web` and `notifykit worker`.
The old database is paused and set aside as {moved_file()}. Delete it once all is well.""")


def target_settings(url: str | None) -> dict[str, Any]:
    if url:
        try:
            return databases.postgresql(url.strip(), lease_seconds=settings.LEASE_SECONDS)
        except ValueError as error:
            raise CommandError(f"The URL {error}.") from None
    if connection.vendor != "postgresql":
        raise CommandError("Give the URL of an empty PostgreSQL database, or set DATABASE_URL.")
    return dict(connection.settings_dict)
