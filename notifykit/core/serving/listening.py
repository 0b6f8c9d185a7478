"""Takes the port, and tells Django the address that follows from it."""

import errno
import socket
from argparse import ArgumentParser
from contextlib import suppress
from ipaddress import ip_address

from django.conf import settings
from django.core.management import CommandError

from notifykit.environment import host_of

MAX_PORT = 65_535
UNSENT_BYTES = 64 * 1024


def add_address_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="The address to listen on. Default: %(default)s.")
    parser.add_argument("--port", default=8000, type=int, help="Default: %(default)s. 0 takes any free port.")


def listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= MAX_PORT:
        raise CommandError(f"--port must be between 0 and {MAX_PORT}.")
    host = host.strip("[]")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CommandError(
                f"Port {port} is in use. Stop what is using it, or choose another with --port."
            ) from None
        raise CommandError(f"Cannot listen on --host {host} --port {port}: {error.strerror}.") from None

    # Connections inherit it. The system would otherwise take megabytes of a reply that nobody is reading.
    with suppress(OSError):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, UNSENT_BYTES)

    if not settings.CONFIGURED_URL:
        settings.PUBLIC_URL = local_url(listener)
        # On loopback, a strange host name is a web page that has pointed its own name at this machine.
        # On any other address we cannot know which names lead here.
        on_loopback = ip_address(listener.getsockname()[0]).is_loopback
        settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, host_of(settings.PUBLIC_URL) if on_loopback else "*"]
    return listener


def local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
