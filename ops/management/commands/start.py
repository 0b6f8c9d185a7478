from argparse import ArgumentParser
from contextlib import nullcontext
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, call_command
from django.db import connections

from jobs.monitoring.health import watching
from jobs.tasks import embedded_worker
from notifykit.core import startup
from notifykit.core.server.process import catch_stop_signals, raise_file_limit
from notifykit.core.server.runner import add_address_arguments, listen, load_site, local_url, serve_in_process
from ops.address import record_public_url
from ops.backups import describe_pause
from ops.onboarding import describe_first_start, onboard_operator
from ops.submission import Submission


class Command(BaseCommand):
    help = "Set up or update the database, then serve and deliver in one process."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_address_arguments(parser)

    def handle(self, *, host: str, port: int, **options: Any) -> None:
        listener = listen(host, port)  # First, so that a busy port changes nothing.
        submission = Submission(host, settings.SMTP_PORT) if settings.SMTP_PORT else None
        raise_file_limit()
        startup.prepare_to_migrate()
        if startup.has_pending_migrations():
            call_command("migrate", verbosity=0, interactive=False)
        startup.check_keys()
        record_public_url()

        should_stop = catch_stop_signals()
        url = local_url(listener)
        if first_start := onboard_operator():
            self.say(describe_first_start(first_start, url))
        for line in describe_pause():
            self.say(line)
        connections.close_all()

        load_site()
        with embedded_worker() as worker, watching(), submission.serving() if submission else nullcontext():
            public = "" if url == settings.PUBLIC_URL else f" for {settings.PUBLIC_URL}"
            self.say(f"Data folder: {settings.DATA_DIR}")
            if submission:
                self.say(submission.describe())
            self.say(f"NotifyKit is listening on {url}{public} (Ctrl-C stops it)")
            serve_in_process(listener, until=lambda: should_stop() or worker.stopping)
            self.say("Stopping, once the sends in flight have finished.")

    def say(self, text: str) -> None:
        self.stdout.write(f"{text}\n")
        self.stdout.flush()
