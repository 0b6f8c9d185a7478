"""Isolates the demo from any real installation, and only then loads Django."""

import os
import socket
import sys
from collections.abc import Collection
from tempfile import TemporaryDirectory
from typing import Any

import django
from django.core.management import CommandError

from ops.demo.fakes import HOST, Fakes, service_settings, start_fakes

KEPT_VARIABLES = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR")
BLOCKED = "The demo reaches nothing but its own stand-ins"
NEED_NO_LOOKUP = (HOST, HOST.encode())


def use_scratch_settings(folder: str, fakes: Fakes) -> None:
    for name in os.environ.keys() - KEPT_VARIABLES:
        del os.environ[name]
    os.environ.update(
        DJANGO_SETTINGS_MODULE="notifykit.settings",
        NOTIFYKIT_ENV_FILE=os.devnull,
        NOTIFYKIT_DATA_DIR=folder,
        NOTIFYKIT_ALLOWED_NETWORKS=f"{HOST}/32",
        NOTIFYKIT_RETRY_BASE_SECONDS="3",
        **service_settings(fakes.services_url),
    )


def allow_only(ports: Collection[int]) -> None:
    """Block every connection and lookup but those to these loopback ports, whatever a visitor types in."""
    allowed = {(HOST, port) for port in ports}

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.sendto") and arguments[1] not in allowed:
            raise PermissionError(BLOCKED)
        if event in ("socket.getaddrinfo", "socket.gethostbyname") and arguments[0] not in NEED_NO_LOOKUP:
            raise socket.gaierror(socket.EAI_NONAME, BLOCKED)

    sys.addaudithook(check)


def main(port: int) -> None:
    fakes = start_fakes()
    allow_only(fakes)
    with TemporaryDirectory(prefix="notifykit-demo-") as folder:
        use_scratch_settings(folder, fakes)
        django.setup()
        from ops.demo.instance import serve

        serve(port, fakes)


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]))
    except CommandError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
