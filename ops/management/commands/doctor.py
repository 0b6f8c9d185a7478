import sys
from typing import Any

from django.core.management import BaseCommand

from ops.doctor import examine


class Command(BaseCommand):
    help = "Check this installation and say how to fix what is wrong. It changes nothing."
    requires_system_checks = ()  # They would open the database, and so create it.

    def handle(self, **options: Any) -> None:
        failed = False
        for name, finding in examine():
            self.stdout.write(f"{finding.level:<4}  {name}: {finding.text}")
            if finding.fix:
                self.stdout.write(f"      Fix: {finding.fix}")
            failed |= finding.level == "FAIL"
        if failed:
            sys.exit(1)
