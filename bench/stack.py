"""What a scenario runs on: NotifyKit with its default settings, and for production its own PostgreSQL and Redis."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from tests.support.deployment import Deployment
from tests.support.migrated import MigratedPostgres
from tests.support.ports import free_port
from tests.support.private_ca import PrivateCa
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

SETUPS = ("embedded", "production")
MAKE_TENANTS = """
from ops.onboarding import onboard_tenant
print(*(onboard_tenant("Tenant").api_key for _ in range({count})))
"""


class DurablePostgres(MigratedPostgres):
    """A server that syncs its commits. Of two values for one option, PostgreSQL takes the last."""

    def command(self) -> list[str]:
        return [*super().command(), "--fsync=on"]  # type: ignore[no-untyped-call]


class Stack:
    def __init__(self, setup: str, scale: float, cleanup: ExitStack) -> None:
        self.scale, self.cleanup = scale, cleanup
        self.production = setup == "production"
        if self.production:
            self.postgres = cleanup.enter_context(DurablePostgres())  # type: ignore[no-untyped-call]
            self.redis = cleanup.enter_context(RedisServer())

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def new_folder(self) -> Path:
        return Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="notifykit-bench-")))

    @cached_property
    def authority(self) -> PrivateCa:
        """The certificate authority of the receivers, which NotifyKit and the baseline trust."""
        return PrivateCa(self.new_folder() / "authority")

    def start(self, *, embedded: bool = False, worker: bool = True, **env: str) -> Deployment:
        """Start a new installation. Besides `env`, its one setting lets it reach loopback."""
        deployment = Deployment(self.new_folder())
        deployment.may_copy_database = True
        deployment.env = {"NOTIFYKIT_ALLOWED_NETWORKS": "127.0.0.0/8", "SSL_CERT_FILE": self.authority.pem, **env}
        self.cleanup.callback(stop, deployment)
        if embedded or not self.production:
            deployment.up()
            return deployment
        deployment.env |= self.empty_servers()
        deployment.migrate()
        if worker:
            deployment.worker = deployment.add_worker()
        deployment.server = deployment.spawn("web", "--port", deployment.port)
        deployment.server.wait_for_log("is listening on")
        return deployment

    def empty_servers(self) -> dict[str, str]:
        self.redis.flush()
        return {"DATABASE_URL": self.postgres.create_database(), "REDIS_URL": self.redis.url()}

    @contextmanager
    def baseline(self) -> Iterator[str]:
        """Run the usual design, and yield its URL."""
        port, script = free_port(), Path(__file__).with_name("baseline.py")
        env = os.environ | self.empty_servers() | {"SSL_CERT_FILE": str(self.authority.pem)}
        with subprocess.Popen([sys.executable, script, str(port)], env=env) as process:
            try:
                wait_until(lambda: is_listening(port), timeout=60)
                yield f"http://127.0.0.1:{port}"
            finally:
                process.terminate()


def keys_of_new_tenants(deployment: Deployment, count: int) -> list[str]:
    return list(deployment.run("shell", "-v0", "-c", MAKE_TENANTS.format(count=count)).stdout.split())


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def stop(deployment: Deployment) -> None:
    """End a deployment's processes without waiting for sends in flight, which may hang."""
    if deployment.server is not deployment.worker and deployment.server:
        deployment.server.stop()  # Gently, so that it ends its own processes.
    for process in deployment.processes:
        process.kill()


@contextmanager
def new_stack(setup: str, scale: float) -> Iterator[Stack]:
    with ExitStack() as cleanup:
        yield Stack(setup, scale, cleanup)
