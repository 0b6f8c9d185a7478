from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from notifykit.core.server.process import raise_file_limit
from notifykit.core.server.runner import MultiprocessServer, add_address_arguments, listen, local_url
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
        children = MultiprocessServer(listener, workers, beside="jobs.monitoring.health.watching")
        self.stdout.write(f"NotifyKit is listening on {local_url(listener)}")
        self.stdout.flush()
        children.serve()
