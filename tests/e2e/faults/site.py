"""A deployment with servers of its own, which tests may harm."""

import os
import re
import signal
import sqlite3
from contextlib import closing
from functools import cache
from uuid import UUID

import psycopg
import trustme

from tests.e2e.faults.ledger import PATIENCE
from tests.support.deployment import new_deployment
from tests.support.servers import children_of
from tests.support.setups import TEST_SETTINGS
from tests.support.waiting import wait_until

LEASE_SECONDS = 3
# The two back-offs between three attempts last 1 and 4 times the base, and up to a fifth more.
THREE_ATTEMPTS_SECONDS = (1 + 4) * 1.2 * float(TEST_SETTINGS["NOTIFYKIT_RETRY_BASE_SECONDS"])
HELD = 3  # A new window has room for more.
LOGGED = re.compile(r"\d{4}-")


@cache
def authority():
    """Return the certificate authority that every site trusts."""
    return trustme.CA()


class Site:
    def __init__(self, request, folder, **env):
        env["SSL_CERT_FILE"] = folder / "authority.pem"
        authority().cert_pem.write_to_path(env["SSL_CERT_FILE"])
        self.deployment = new_deployment(request, folder, NOTIFYKIT_LEASE_SECONDS=LEASE_SECONDS, **env).up()
        self.api = self.deployment.create_tenant()

    def connect(self, mode="ro"):
        """Return a connection to its database. Only a writer would repair SQLite's files after a kill."""
        if url := self.deployment.env.get("DATABASE_URL"):
            return psycopg.connect(url, autocommit=True)
        uri = f"file:{self.deployment.data_dir}/notifykit.sqlite3?mode={mode}"
        return sqlite3.connect(uri, uri=True, timeout=PATIENCE, isolation_level=None)

    def kill_server(self):
        """Kill the web process or the embedded one, with its children, which would otherwise finish their requests."""
        server = self.deployment.server
        for pid in server.pid, *children_of(server.pid):
            os.kill(pid, signal.SIGKILL)
        server.wait()

    def in_flight(self):
        """Asks the database, because the API may be dead."""
        with closing(self.connect()) as connection:
            rows = connection.execute("SELECT id FROM jobs_job WHERE state = 'sending'").fetchall()
        return {str(UUID(str(job_id))) for (job_id,) in rows}


def hold_sends(receiver):
    """Answer nothing more until `release`, and give some requests that are left waiting."""
    receiver.hang()
    before = len(receiver.received)
    wait_until(lambda: len(receiver.received) >= before + HELD, timeout=PATIENCE)
    return receiver.received[before:]


class NewLines:
    """What some processes log from now on."""

    def __init__(self, *processes):
        self.starts = {process: len(process.log) for process in processes}

    def __str__(self):
        return "".join(process.log[start:] for process, start in self.starts.items())

    def assert_calm(self):
        """Few lines and no traceback."""
        assert "Traceback" not in str(self)
        for process, start in self.starts.items():
            lines = [line for line in process.log[start:].splitlines() if LOGGED.match(line)]
            assert len(lines) <= 15, "\n".join(lines)
