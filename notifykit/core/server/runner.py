"""Runs uvicorn: in this process, or in several on one port. A spawned child imports this before Django is set up."""

import errno
import math
import socket
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from importlib import import_module
from ipaddress import ip_address
from typing import Any

import django
import uvicorn
from django.apps import apps
from django.conf import settings
from django.core.management import CommandError
from django.urls import get_resolver
from django.utils.module_loading import import_string

from notifykit.core.server.clients import IDLE_SECONDS, Connection
from notifykit.core.server.site import Site
from notifykit.core.server.supervisor import Supervisor
from notifykit.environment import MAX_PORT, host_of

# A spawned child reads the settings again. The parent has completed the first two, and checked the keys.
INHERITED_SETTINGS = "PUBLIC_URL", "ALLOWED_HOSTS", "SECRET_KEY", "ENCRYPTION_KEYS"
UNSENT_BYTES = 64 * 1024


def load_site() -> None:
    """Import what serving needs now, so that no request waits for it and forked children share it."""
    get_resolver().check()
    for name in settings.MIDDLEWARE:
        import_string(name)
    import_module("uvloop")


def serve_in_process(
    listener: socket.socket,
    *,
    until: Callable[[], bool],
    beside: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> None:
    """Serve in this process, on its main thread."""
    uvicorn.Server(configure(partial(Site, until, beside))).run([listener])


def serve_in_children(listener: socket.socket, count: int, *, until: Callable[[], bool], beside: str) -> None:
    """Serve in `count` processes. `beside` names a context manager that each one enters."""
    inherited = {name: getattr(settings, name) for name in INHERITED_SETTINGS}
    supervisor = Supervisor(partial(serve_as_child, listener, inherited, beside), count)
    try:
        supervisor.run(until=until)
    finally:
        listener.close()  # While the children finish their requests, a new client must be refused and not left waiting.
        supervisor.stop()


def serve_as_child(listener: socket.socket, inherited: dict[str, Any], beside: str, until: Callable[[], bool]) -> None:
    if not apps.ready:  # It was spawned, not forked.
        for name, value in inherited.items():
            setattr(settings, name, value)
        django.setup(set_prefix=False)
        load_site()
    serve_in_process(listener, until=until, beside=import_string(beside))


def add_host_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="The address to listen on. Default: %(default)s.")


def add_address_arguments(parser: ArgumentParser) -> None:
    add_host_argument(parser)
    parser.add_argument("--port", default=8000, type=int, help="Default: %(default)s. 0 takes any free port.")


def open_port(host: str, port: int, *, chosen_with: str) -> socket.socket:
    if not 0 <= port <= MAX_PORT:
        raise CommandError(f"{chosen_with} must be between 0 and {MAX_PORT}.")
    host = host.strip("[]")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            advice = f"Stop what is using it, or choose another with {chosen_with}."
            raise CommandError(f"Port {port} is in use. {advice}") from None
        raise CommandError(f"Cannot listen on --host {host} {chosen_with} {port}: {error.strerror}.") from None


def listen(host: str, port: int) -> socket.socket:
    """Open the port for HTTP. Unless NOTIFYKIT_URL is set, complete Django's settings from its address."""
    listener = open_port(host, port, chosen_with="--port")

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


def configure(make_site: Callable[[], Any]) -> uvicorn.Config:
    return uvicorn.Config(
        make_site,
        factory=True,
        interface="asgi3",
        lifespan="on",
        workers=1,  # Or it would read WEB_CONCURRENCY.
        loop="uvloop",
        http=Connection,
        ws="none",
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=math.ceil(settings.SEND_TIMEOUT_SECONDS),
        proxy_headers=False,  # `apply_proxy_headers` checks them.
        headers=[("server", "NotifyKit")],
        log_config=None,
        log_level="error",  # Its warnings are one line for each malformed request.
        access_log=False,
    )
