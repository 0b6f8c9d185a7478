from typing import Any

from django.conf import settings
from django.core.management.commands import migrate

from notifykit.core import startup
from ops.onboarding import describe_first_start, onboard_operator
from tenants.models import User


class Command(migrate.Command):
    help = "Create or update the database. For a new one, generate the keys that are not set, and a first login."
    requires_system_checks = ()  # They would open the database before its folder is made.

    def handle(self, *args: Any, **options: Any) -> None:
        is_new = startup.prepare_to_migrate()
        super().handle(*args, **options)
        if startup.has_pending_migrations():
            return
        startup.check_keys()
        if not options["verbosity"] or options["plan"] or options["check_unapplied"]:
            return
        if is_new and settings.KEYS_FILE.exists():
            self.stdout.write(f"The keys are in {settings.KEYS_FILE}. Every process needs them; back them up.")
        # Without a terminal, the password would end up in a deployment's log.
        first_start = onboard_operator() if options["interactive"] and self.stdout.isatty() else None
        if first_start:
            self.stdout.write(f"\n{describe_first_start(first_start, settings.PUBLIC_URL)}")
            self.stdout.write("\nFirst run `notifykit web` and `notifykit worker`.")
        elif not User.objects.exists():
            self.stdout.write("Nobody has a login yet. Run `notifykit migrate` in a terminal to be given one,")
            self.stdout.write("or choose your own with `notifykit createsuperuser`.")
