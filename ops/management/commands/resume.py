from typing import Any

from django.core.management import BaseCommand

from jobs.pauses import resume_whole, whole_pauses
from notifykit.core.startup import check_ready


class Command(BaseCommand):
    help = "Lift the pause on all sending, such as the one that a restored backup starts with."
    requires_system_checks = ()  # They would create the database.

    def handle(self, **options: Any) -> None:
        check_ready()
        was_paused = whole_pauses().filter(tenant=None).exists()
        resume_whole(None)
        outcome = "Resumed." if was_paused else "There is no pause on all sending."
        self.stdout.write(f"{outcome} Narrower pauses stay as they were.")
