"""Find a port for a server on loopback."""

import fcntl
import os
import random
import socket
import tempfile

# Below the range that the system gives to outgoing connections, which could take a port while its server is down.
PORTS = range(10_000, 32_000)
# A port may stay unbound for seconds. A process locks the byte at that offset, so that no other one chooses it too.
LOCKS = os.open(f"{tempfile.gettempdir()}/notifykit-test-ports-{os.getuid()}", os.O_WRONLY | os.O_CREAT, 0o600)
taken = set()


def free_port():
    while True:
        port = random.SystemRandom().choice(PORTS)
        if port in taken:
            continue
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
                fcntl.lockf(LOCKS, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            except OSError:
                continue
        taken.add(port)
        return port
