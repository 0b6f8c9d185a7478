from typing import Any

from django.core.management import BaseCommand, CommandError

from jobs.monitoring.health import live_workers
from notifykit.core import startup
from notifykit.core.encryption import newest_key, rotate


class Command(BaseCommand):
    help = "Re-encrypt every secret under the first key in NOTIFYKIT_ENCRYPTION_KEYS, while NotifyKit runs."

    def handle(self, **options: Any) -> None:
        startup.check_database()
        # Check this first: `check_keys` records the new key, and a process that lacks it can then no longer start.
        if outdated := ", ".join(worker.name for worker in live_workers().exclude(key=newest_key())):
            raise CommandError(
                f"Some processes encrypt with another key ({outdated}). "
                "Restart every web and worker process with this NOTIFYKIT_ENCRYPTION_KEYS first."
            )
        startup.check_keys()
        count = rotate()
        self.stdout.write(f"Re-encrypted {count:,} secrets. Every key but the first can now be removed.")
