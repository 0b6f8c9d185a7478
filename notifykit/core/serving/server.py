"""Runs uvicorn: in this process, or in several on one port. A child imports this module before Django is set up."""

import math
import os
import signal
import socket
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import django
import uvicorn
from django.conf import settings
from django.db import connections
from django.urls import get_resolver
from django.utils.module_loading import import_string
from uvicorn.supervisors import Multiprocess

from notifykit.core.serving.clients import IDLE_SECONDS, Connection
from notifykit.core.serving.site import Site

HUNG_SECONDS = 15  # A child that does not answer its parent for this long is replaced. It must start within it too.
# A child reads the settings anew. The parent has completed the first two, and checked the keys against the database.
INHERITED_SETTINGS = "PUBLIC_URL", "ALLOWED_HOSTS", "SECRET_KEY", "ENCRYPTION_KEYS"


def configure(make_site: Callable[[], Any], workers: int = 1) -> uvicorn.Config:
    return uvicorn.Config(
        make_site,
        factory=True,
        interface="asgi3",
        lifespan="on",
        workers=workers,
        loop="uvloop",
        http=Connection,
        ws="none",
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=math.ceil(settings.SEND_TIMEOUT_SECONDS),
        timeout_worker_healthcheck=HUNG_SECONDS,
        proxy_headers=False,  # notifykit.core.proxies judges them.
        headers=[("server", "NotifyKit")],
        log_config=None,
        log_level="error",  # Its warnings are one line for each malformed request.
        access_log=False,
    )


class Server:
    """Serves in this process, on its main thread."""

    def __init__(self, listener: socket.socket) -> None:
        get_resolver().check()  # Imports the views now, before the command says that it is listening.
        self.listener = listener

    def serve(self, *, until: Callable[[], bool]) -> None:
        uvicorn.Server(configure(partial(Site, until))).run([self.listener])


class Children:
    """Serves in `count` processes, until SIGTERM or Ctrl-C. `beside` names a context manager that each one enters."""

    def __init__(self, listener: socket.socket, count: int, *, beside: str) -> None:
        self.listener = listener
        inherited = {name: getattr(settings, name) for name in INHERITED_SETTINGS}
        make_site = partial(start_child, os.getpid(), inherited, beside)
        # uvicorn would take these as commands, and closing the terminal would restart the children, not end them.
        numbers = signal.SIGHUP, signal.SIGQUIT, signal.SIGTTIN, signal.SIGTTOU
        handlers = {number: signal.getsignal(number) for number in numbers}
        self.supervisor = Multiprocess(configure(make_site, count), [listener])
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def serve(self) -> None:
        connections.close_all()
        threading.Thread(target=self._free_the_port, daemon=True).start()
        self.supervisor.run()

    def _free_the_port(self) -> None:
        """While the children finish their requests, a new client must be refused and not left waiting."""
        self.supervisor.should_exit.wait()
        self.listener.close()


def start_child(parent: int, inherited: dict[str, Any], beside: str) -> Site:
    for name, value in inherited.items():
        setattr(settings, name, value)
    django.setup(set_prefix=False)
    get_resolver().check()
    return Site(lambda: os.getppid() != parent, import_string(beside))
