import os
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

import ops


class Command(BaseCommand):
    help = "Run a scratch instance with a small shop's traffic. It sends nothing real, and is erased when it stops."
    requires_system_checks = ()  # They would open the real database.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", default=8001, type=int, help="Default: %(default)s. 0 takes any free port.")

    def handle(self, *, port: int, **options: Any) -> None:
        # This process has loaded the real settings, so a fresh one takes its place.
        environment = {**os.environ, "PYTHONPATH": str(Path(ops.__file__).parent.parent)}
        os.execve(sys.executable, [sys.executable, "-P", "-m", "ops.demo", str(port)], environment)
