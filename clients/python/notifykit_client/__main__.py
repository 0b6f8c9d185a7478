"""The `notifykit-client` command."""

import argparse
import io
import os
import sys
from pathlib import Path

from notifykit_client.client import NotifyKit
from notifykit_client.errors import NotifyKitError
from notifykit_client.files.output import Exit, warn
from notifykit_client.files.pull import pull
from notifykit_client.files.push import push

VARIABLES = ("NOTIFYKIT_URL", "NOTIFYKIT_API_KEY")
ENVIRONMENT = "Set NOTIFYKIT_URL to the server's address, and NOTIFYKIT_API_KEY to a live key with scope full."
TIMEOUT_SECONDS = 120  # Checking a large push takes longer than other calls.


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="notifykit-client",
        description="Keep a tenant's templates, layouts, topics, workflows and event types as files.",
        epilog=ENVIRONMENT,
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, purpose: str, **flags: str) -> None:
        command = commands.add_parser(name, help=purpose, description=purpose, epilog=ENVIRONMENT, allow_abbrev=False)
        command.add_argument("root", metavar="DIR", type=Path, help="the folder that holds the files")
        for flag, meaning in flags.items():
            command.add_argument(f"--{flag.replace('_', '-')}", action="store_true", help=meaning)

    add_command(
        "pull",
        "Write the tenant's changes to the files.",
        force="where both sides have changed an item, replace the files",
    )
    add_command(
        "push",
        "Show how the files differ from the tenant, check them, and apply them all or none.",
        yes="do not ask first",
        dry_run="show and check the difference, and change nothing",
        delete="also delete what is only on the server",
        force="undo changes on the server that this folder has not seen",
    )
    return parser


def main() -> int:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A Windows pipe cannot carry every language.
    options = vars(make_parser().parse_args())
    if missing := [name for name in VARIABLES if not os.environ.get(name)]:
        warn(f"{missing[0]} is not set. {ENVIRONMENT}")
        return Exit.USAGE
    try:
        client = NotifyKit(*(os.environ[name] for name in VARIABLES), timeout=TIMEOUT_SECONDS)
    except ValueError as error:
        warn(f"{error}. {ENVIRONMENT}")
        return Exit.USAGE
    try:
        return pull(client, **options) if options.pop("command") == "pull" else push(client, **options)
    except (NotifyKitError, OSError) as error:
        warn(str(error))
        return Exit.FAILED
    except KeyboardInterrupt:
        warn("Interrupted.")
        return 130


if __name__ == "__main__":
    sys.exit(main())
