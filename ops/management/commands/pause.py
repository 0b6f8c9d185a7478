from typing import Any

from django.core.management import BaseCommand

from jobs.pauses import pause_whole, whole_pauses
from notifykit.core.startup import check_ready
from ops.backups import HOW_TO_RESUME


class Command(BaseCommand):
    help = "Pause all sending, such as in a restored database before its workers start. Jobs are still accepted."
    requires_system_checks = ()  # They would create the database.

    def handle(self, **options: Any) -> None:
        check_ready()
        was_paused = whole_pauses().filter(tenant=None).exists()
        pause_whole(None)
        outcome = "All sending was paused already." if was_paused else "Paused. Sends that are in flight will finish."
        self.stdout.write(f"{outcome} {HOW_TO_RESUME}")
