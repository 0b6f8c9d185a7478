"""Find a port for a server on loopback."""

import random
import socket

# Below the range that the system gives to outgoing connections, which could take a port while its server is down.
PORTS = range(10_000, 32_000)


def free_port():
    while True:
        port = random.SystemRandom().choice(PORTS)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
