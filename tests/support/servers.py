"""Private PostgreSQL and Redis servers on free ports. As context managers they start, and leave nothing behind."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg
import redis

from tests.support.ports import free_port
from tests.support.waiting import wait_until


def postgres_program(name):
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(installed[-1]) if installed else shutil.which(name)


def servers_are_installed():
    return bool(postgres_program("initdb") and shutil.which("redis-server"))


class Server:
    user = None
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.port = free_port()
        self.folder = None
        self.process = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="notifykit-server-"))
        if self.user:
            shutil.chown(self.folder, self.user)
        self.prepare()
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.stop()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass

    def start(self):
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, user=self.user, stdout=output, stderr=output
            )
        wait_until(self.answers, describe=log.read_text)

    def stop(self):
        if self.process.poll() is None:
            self.thaw()
            self.process.send_signal(self.stop_signal)
            self.process.wait(30)

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        """Suspend the server: connections stay open, and nothing answers."""
        self._signal_family(signal.SIGSTOP)

    def thaw(self):
        self._signal_family(signal.SIGCONT)

    def _signal_family(self, number):
        self.process.send_signal(number)
        for child in children_of(self.process.pid):
            with suppress(ProcessLookupError):
                os.kill(child, number)


def children_of(pid):
    table = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True, check=True).stdout
    return [int(child) for child, parent in map(str.split, table.splitlines()) if int(parent) == pid]


class PostgresServer(Server):
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    stop_signal = signal.SIGINT  # Its "fast" shutdown, which does not wait for clients.

    def prepare(self):
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        command = [postgres_program("initdb"), *options, "data"]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def command(self):
        options = ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off", "--max_connections=300"]
        return [postgres_program("postgres"), "-D", "data", "-p", str(self.port), *options]

    def url(self, database="postgres"):
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True
        return False

    def create_database(self, name=None, *, template="template1"):
        """Create a database, by default an empty one, and return its URL."""
        name = name or f"notifykit_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)


class RedisServer(Server):
    """A server that keeps nothing on disk, so a restart empties it."""

    def command(self):
        return ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def url(self, database=0):
        return f"redis://127.0.0.1:{self.port}/{database}"

    def client(self, database=0):
        return redis.Redis.from_url(self.url(database))

    def answers(self):
        with suppress(redis.ConnectionError), self.client() as client:
            return client.ping()
        return False

    def flush(self):
        with self.client() as client:
            client.flushall()
