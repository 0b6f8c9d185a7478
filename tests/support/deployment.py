"""NotifyKit as an operator runs it: real processes, with a folder and a database of their own."""

import itertools
import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.client import Api
from tests.support.migrated import ROOT, copy_migrated
from tests.support.ports import free_port
from tests.support.setups import TEST_SETTINGS, is_setting
from tests.support.waiting import wait_until

CHECKOUT = [sys.executable, str(ROOT / "manage.py")]
START_SECONDS = 180  # A first start migrates, which can take a minute on a busy machine.
REDIS_DATABASES = itertools.cycle(range(1, 16))  # Tests in this process use number 0.


class Process:
    def __init__(self, command, *, folder, env, log_path):
        self.log_path = log_path
        with log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.pid = self.popen.pid

    @property
    def log(self):
        """Return its standard output and standard error so far."""
        return self.log_path.read_text()

    @property
    def is_running(self):
        return self.popen.poll() is None

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log or not self.is_running, timeout=START_SECONDS, describe=lambda: self.log)
        assert text in self.log

    def signal(self, number):
        self.popen.send_signal(number)

    def wait(self):
        """Wait for it to end, and return its exit status."""
        wait_until(lambda: not self.is_running, timeout=START_SECONDS, describe=lambda: self.log)
        return self.popen.returncode

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait()


class Deployment:
    """An installation, which runs once `up` is called. Keyword arguments set environment variables; None unsets one."""

    def __init__(self, folder, program=None, **env):
        self.may_copy_database = False  # In place of migrating.
        self.program = [program] if program else CHECKOUT
        self.folder = folder
        self.data_dir = folder / "notifykit-data"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = TEST_SETTINGS | env
        self.processes = []
        self.server: Process = None  # The process that serves `url`.
        self.worker: Process = None  # The first process that delivers. It is the server too when embedded.

    def up(self, **env):
        """Run `start` when embedded, or `web` and `worker` on PostgreSQL. The variables stay set."""
        self.env |= env
        if self.env.get("DATABASE_URL"):
            self.migrate()
            self.worker = self.add_worker()
            self.server = self.add_web()
        else:
            self._copy_database()  # Without a copy, `start` migrates.
            self.start()
        return self

    def migrate(self):
        """Bring the database up to date, by a copy if it is new. A test of the command itself uses `run`."""
        if not self._copy_database():
            migrated = self.run("migrate")
            assert migrated.returncode == 0, migrated.stderr

    def start(self, **env):
        self.server = self.worker = self.spawn("start", "--port", self.port, **env)
        self.server.wait_for_log("is listening on")
        return self.server

    def add_web(self, *options, port=None, **env):
        web = self.spawn("web", "--port", port or self.port, "--workers", 1, *options, **env)
        web.wait_for_log("is listening on")
        return web

    def add_worker(self, *options, **env):
        worker = self.spawn("worker", *options, **env)
        worker.wait_for_log("is delivering")
        return worker

    def spawn(self, *arguments, **env):
        log_path = self.folder / f"{len(self.processes)}-{arguments[0]}.log"
        process = Process(
            [*self.program, *map(str, arguments)], folder=self.folder, env=self._env(env), log_path=log_path
        )
        self.processes.append(process)
        return process

    def run(self, *arguments, stdout=subprocess.PIPE, **env):
        command = [*self.program, *map(str, arguments)]
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self._env(env),
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            timeout=START_SECONDS,
        )

    def create_tenant(self, name="Acme", plan="unlimited"):
        """Return a client with the tenant's full key. Its `tenant` is the object that the command printed."""
        created = self.run("tenant", "create", name, "--plan", plan, "--json")
        assert created.returncode == 0, created.stderr
        tenant = json.loads(created.stdout)
        return Api(tenant["apiKey"], tenant=tenant, url=self.url)

    def api(self, key=None):
        return Api(key, url=self.url)

    @property
    def logs(self):
        return "\n".join(process.log for process in self.processes)

    def close(self):
        for process in self.processes:
            process.kill()
        print(self.logs)  # pytest shows it if the test failed.

    def _copy_database(self):
        if not self.may_copy_database or self.env.keys() & {"NOTIFYKIT_ENCRYPTION_KEYS", "NOTIFYKIT_DATA_DIR"}:
            return False  # A copy comes with its keys, and in the usual folder.
        return copy_migrated(self.data_dir, self.env.get("DATABASE_URL"))

    def _env(self, changes):
        inherited = {name: value for name, value in os.environ.items() if not is_setting(name)}
        return {name: str(value) for name, value in (inherited | self.env | changes).items() if value is not None}


def new_deployment(request, folder, **env):
    """Return a deployment on the set-up under test, unless DATABASE_URL and REDIS_URL say otherwise."""
    if request.getfixturevalue("production"):
        if "DATABASE_URL" not in env:
            env["DATABASE_URL"] = request.getfixturevalue("postgres_server").create_database()
        if "REDIS_URL" not in env:
            redis_server, number = request.getfixturevalue("redis_server"), next(REDIS_DATABASES)
            with redis_server.client(number) as client:
                client.flushdb()
            env["REDIS_URL"] = redis_server.url(number)
    program = request.config.getoption("program")
    deployment = Deployment(folder, program, **env)
    deployment.may_copy_database = not program  # An installed program must show that it has its migrations.
    request.addfinalizer(deployment.close)
    return deployment


@pytest.fixture
def make_deployment(request, tmp_path_factory):
    return lambda **env: new_deployment(request, tmp_path_factory.mktemp("deployment"), **env)


@pytest.fixture
def deployment(make_deployment):
    return make_deployment()
