"""A REDIS_URL that passes the check at start works for the broker as it does for the counters."""

import pytest
import redis
from celery import Celery

from notifykit.celery import configuration
from tests.support.ports import free_port
from tests.support.private_ca import STRICT_DEFAULTS, PrivateCa
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

pytestmark = pytest.mark.only_on("production")


class GuardedRedis(RedisServer):
    """Has a second port that takes only TLS with a client certificate, and a user with an awkward password."""

    def __init__(self, ca):
        super().__init__()
        self.ca, self.tls_port = ca, free_port()

    def command(self):
        tls = {"port": self.tls_port, "cert-file": self.ca.cert, "key-file": self.ca.key, "ca-cert-file": self.ca.pem}
        options = [str(part) for name, value in tls.items() for part in (f"--tls-{name}", value)]
        return [*super().command(), *options, "--user", "ada", "on", ">a;b@c", "~*", "&*", "+@all"]

    def tls_url(self, **options):
        options |= {"ssl_certfile": self.ca.cert, "ssl_keyfile": self.ca.key}
        return f"rediss://127.0.0.1:{self.tls_port}/2?" + "&".join(f"{name}={options[name]}" for name in options)


@pytest.fixture
def server(tmp_path):
    with GuardedRedis(PrivateCa(tmp_path / "ca")) as server:
        yield server


@pytest.fixture
def carry_a_ticket(server, make_deployment, receiver):
    """Sends a job, sees its ticket pass through Redis, and returns the connection on which the worker waits."""

    def carry_a_ticket(url, **env):
        deployment = make_deployment(REDIS_URL=url, DATABASE_URL=None, **env).up()
        api = deployment.create_tenant()
        with server.client() as admin:
            waiting = wait_until(lambda: [one for one in admin.client_list() if one["cmd"] == "brpop"])
            api.wait_for(api.send_webhook(url=receiver.url)["jobId"])
            wait_until(lambda: "cmdstat_lpush" in admin.info("commandstats"))
        assert api.get("/health").data["broker"] == "up"
        return waiting[0]

    return carry_a_ticket


def test_options_and_a_login_reach_the_broker(server, carry_a_ticket):
    options = "db=3&client_name=notify&health_check_interval=10&socket_timeout=2&socket_connect_timeout=2"
    options += "&socket_keepalive=yes&retry_on_timeout=true&max_connections=50"

    broker = carry_a_ticket(f"redis://ada:a;b%40c@127.0.0.1:{server.port}/1?{options}")

    assert (broker["db"], broker["name"], broker["user"]) == ("3", "notify", "ada")


def test_tls_options_reach_the_broker_and_a_private_authority_is_trusted(server, carry_a_ticket, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(STRICT_DEFAULTS)
    url = server.tls_url(ssl_ca_certs=server.ca.pem, ssl_min_version=771, ssl_check_hostname="yes", ssl_ciphers="HIGH")

    assert carry_a_ticket(url, PYTHONPATH=tmp_path)["db"] == "2"


def test_the_broker_verifies_the_certificate_unless_the_url_says_otherwise(server, settings):
    def connect(url):
        settings.REDIS_URL = url
        with Celery(set_as_current=False, fixups=[], config_source=configuration()).connection_for_write() as broker:
            return broker.channel().client.ping()

    assert connect(server.tls_url(ssl_cert_reqs="none"))
    with pytest.raises(redis.ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
        connect(server.tls_url())
