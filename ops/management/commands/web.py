from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from notifykit.core.server.process import catch_stop_signals, raise_file_limit
from notifykit.core.server.runner import add_address_arguments, listen, load_site, local_url, serve_in_children
from notifykit.core.startup import check_ready
from ops.address import record_public_url


class Command(BaseCommand):
    help = "Serve the API and the pages. `notifykit worker` does the delivering."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_address_arguments(parser)
        parser.add_argument("--workers", default=2, type=int, help="How many processes serve. Default: %(default)s.")

    def handle(self, *, host: str, port: int, workers: int, **options: Any) -> None:
        if workers < 1:
            raise CommandError("--workers must be 1 or more.")
        raise_file_limit()
        check_ready()
        listener = listen(host, port)
        record_public_url()
        load_site()
        should_stop = catch_stop_signals()
        self.stdout.write(f"NotifyKit is listening on {local_url(listener)}")
        self.stdout.flush()
        serve_in_children(listener, workers, until=should_stop, beside="jobs.monitoring.health.watching")
