"""The ASGI application of one serving process."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext

from notifykit.core.server import clients
from notifykit.core.server.bridge import Bridge, Message, Receive, Send
from notifykit.core.server.process import descriptors_for_clients, tune_interpreter
from notifykit.core.server.streams import Streams
from notifykit.core.server.threads import ThreadPool

TICK_SECONDS = 0.2


class Site:
    """Serves requests until `until` returns true, inside the context manager that `beside` returns."""

    def __init__(
        self, until: Callable[[], bool], beside: Callable[[], AbstractContextManager[None]] = nullcontext
    ) -> None:
        self.until, self.beside = until, beside
        self.is_stopping = False
        self.clients = clients.Connection.clients = clients.Clients(descriptors_for_clients())
        self.threads = ThreadPool()
        self.bridge = Bridge(self.threads, Streams(self.clients.descriptors.size))

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.lifespan(receive, send)
            return
        connection = clients.current.get()
        async with connection.serving():
            await self.bridge.serve(connection, scope, receive, send)

    async def lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        tune_interpreter()
        self.threads.resize()
        beside = ExitStack()
        beside.enter_context(self.beside())
        self.tick()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await asyncio.to_thread(beside.close)  # It may use the database, which Django forbids on the event loop.
        await send({"type": "lifespan.shutdown.complete"})

    def tick(self) -> None:
        asyncio.get_running_loop().call_later(TICK_SECONDS, self.tick)
        self.clients.drop_slow()
        self.threads.resize()
        if not self.is_stopping and self.until():
            self.is_stopping = True
            signal.raise_signal(signal.SIGTERM)
