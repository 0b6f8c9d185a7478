"""Runs `notifykit` on the day that the fixtures were made, with their stored hosts leading to the test's fakes.

At the real time, their waiting jobs would have expired.
"""

import os
import socket
from datetime import UTC, datetime

from django.utils import timezone

from tests.e2e.upgrades.release import FACTS


def redirect_hosts(set_attribute, receiver_port, smtp_port):
    """Make the stored hosts, which exist nowhere, lead to these loopback ports. Any other name fails."""
    ports = {8080: receiver_port, 8587: smtp_port}
    resolve, connect = socket.getaddrinfo, socket.socket.connect

    def fake_resolve(host, *arguments, **options):
        assert host in ("receiver.test", "smtp.test", "127.0.0.1"), f"{host} is not one of the fakes."
        return resolve("127.0.0.1", *arguments, **options)

    set_attribute(socket, "getaddrinfo", fake_resolve)
    set_attribute(socket.socket, "connect", lambda self, to: connect(self, (to[0], ports.get(to[1], to[1]))))


def backdate_clock(set_attribute):
    age = datetime.now(UTC) - datetime.fromisoformat(FACTS["madeAt"])
    set_attribute(timezone, "now", lambda: datetime.now(UTC) - age)


if __name__ == "__main__":
    from notifykit.__main__ import main

    backdate_clock(setattr)
    redirect_hosts(setattr, int(os.environ["RECEIVER_PORT"]), int(os.environ["SMTP_PORT"]))
    main()
