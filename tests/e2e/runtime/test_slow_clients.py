"""Clients that hold connections, with no key, against a server whose limits are shrunk."""

import json
import os
import resource
import socket
import sys
from contextlib import ExitStack, suppress
from http.client import HTTPResponse
from pathlib import Path

import pytest

from tests.support.deployment import new_deployment

pytestmark = pytest.mark.only_on("embedded")

POST = b"POST /api/v1/notifications/email HTTP/1.1\r\nHost: localhost\r\n"
PING = b"GET /api/v1/ping HTTP/1.1\r\nHost: localhost\r\n\r\n"
LARGE_FILE = (
    b"GET /static/drf_spectacular_sidecar/swagger-ui-dist/swagger-ui-bundle.js HTTP/1.1\r\nHost: localhost\r\n\r\n"
)
MEGABYTE = 2**20


def start(request, tmp_path_factory, *, files, **limits):
    deployment = new_deployment(request, tmp_path_factory.mktemp("slow-clients"), NOTIFYKIT_RETRY_BASE_SECONDS=None)
    script = f"""
import resource; resource.setrlimit(resource.RLIMIT_NOFILE, {files})
from notifykit.core.server import clients; vars(clients).update({limits})
from notifykit.__main__ import main; main()"""
    deployment.program = [sys.executable, "-c", script]
    return deployment.up(PYTHONPATH=Path(__file__).parents[3], DJANGO_SETTINGS_MODULE="notifykit.settings")


@pytest.fixture(scope="module")
def impatient(request, tmp_path_factory):
    return start(request, tmp_path_factory, files=(256, 2048), CLIENT_TIMEOUT_SECONDS=1, IDLE_SECONDS=1)


@pytest.fixture(scope="module")
def cramped(request, tmp_path_factory):
    """It never tires of waiting, so only a shortage drops a client."""
    limits = {"CLIENT_TIMEOUT_SECONDS": 600, "MEMORY_BYTES": 32 * MEGABYTE, "DISK_BYTES": 200 * MEGABYTE}
    deployment = start(request, tmp_path_factory, files=(1024, 1024), **limits)
    deployment.tenant = deployment.create_tenant()
    return deployment


@pytest.fixture
def connect():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(before[0], 2048), before[1]))
    with ExitStack() as stack:

        def connect(deployment, data=b""):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.settimeout(20)
            client.connect(("127.0.0.1", deployment.port))
            with suppress(ConnectionError):
                client.sendall(data)
            return client

        yield connect
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def reply_on(client):
    with HTTPResponse(client) as reply:
        reply.begin()
        return reply.status, json.load(reply)


def open_files(deployment):
    """Returns what each of the server's descriptors names, and its size."""
    found = []
    for path in Path(f"/proc/{deployment.server.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found.append((os.fspath(path.readlink()), path.stat().st_size))
    return found


def is_answered(client):
    client.setblocking(False)
    try:
        client.recv(1, socket.MSG_PEEK)
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    finally:
        client.settimeout(20)
    return True


def test_start_and_worker_raise_their_file_limit(impatient):
    worker = impatient.add_worker()

    for process in impatient.server, worker:
        assert resource.prlimit(process.pid, resource.RLIMIT_NOFILE) == (2048, 2048)
    worker.kill()


def test_clients_that_go_quiet_are_dropped(impatient, connect):
    beginnings = b"", POST, POST + b"Content-Length: 100\r\n\r\n{"
    clients, idle = [connect(impatient, data) for data in beginnings], connect(impatient, PING)

    for client in clients:
        status, body = reply_on(client)
        assert (status, body["code"], client.recv(1)) == (408, "too_slow", b"")
    assert reply_on(idle)[0] == 200
    assert idle.recv(1) == b""


@pytest.mark.parametrize("beginning", [b"X-Slow: ", b"Content-Length: 100000\r\n\r\n"], ids=["headers", "body"])
def test_a_client_that_trickles_is_dropped(impatient, connect, wait_until, beginning):
    client = connect(impatient, POST + beginning)

    wait_until(lambda: is_answered(client) or not client.send(b"a"))

    assert reply_on(client)[0] == 408


def test_a_slow_upload_that_keeps_up_the_least_rate_is_served(impatient, connect, wait_until):
    chunk = b"1000\r\n" + b" " * 4096 + b"\r\n"
    client = connect(impatient, POST + b"Transfer-Encoding: chunked\r\n\r\n")

    for _ in range(2):  # It goes on for as long as two quiet clients last.
        quiet = connect(impatient)
        wait_until(lambda quiet=quiet: client.sendall(chunk) or is_answered(quiet))
    client.sendall(b"0\r\n\r\n")

    assert reply_on(client)[0] == 401  # It was read whole, and has no key.


def test_a_client_that_does_not_read_is_dropped_and_its_file_closed(impatient, connect, wait_until):
    def is_sending():
        return any("swagger" in name for name, _ in open_files(impatient))

    client = connect(impatient, LARGE_FILE)
    wait_until(is_sending)
    wait_until(lambda: not is_sending())

    with client.makefile("rb") as reply:
        assert len(reply.read()) < MEGABYTE


@pytest.mark.parametrize(
    ("count", "data"),
    [(900, b""), (520, POST + b"Content-Length: 9000000\r\n\r\n" + b" " * 600_000), (520, LARGE_FILE)],
    ids=["idle", "stalled uploads", "not reading"],
)
def test_with_1024_files_health_answers_and_delivery_goes_on(cramped, connect, receiver, wait_until, count, data):
    for _ in range(count):
        connect(cramped, data)

    wait_until(lambda: reply_on(connect(cramped, PING.replace(b"ping", b"health")))[0] == 200)
    job_id = cramped.tenant.send_webhook(url=receiver.url)["jobId"]
    wait_until(lambda: cramped.tenant.job(job_id)["status"] == "completed")

    assert len(open_files(cramped)) < 1024 - 160 - 256
    assert len(list(Path(f"/proc/{cramped.server.pid}/task").iterdir())) < 60
    assert "ERROR" not in cramped.server.log


def test_stalled_uploads_take_bounded_disk_and_give_way_to_a_live_one(cramped, connect, wait_until):
    def on_disk():
        return sum(size for name, size in open_files(cramped) if name.endswith("(deleted)"))

    for _ in range(15):
        connect(cramped, POST + b"Content-Length: 20000000\r\n\r\n" + b" " * 19_000_000)
        assert on_disk() <= 200 * MEGABYTE
    assert on_disk() > 100 * MEGABYTE

    upload = POST + b"Content-Length: 20000000\r\n\r\n" + b" " * 20_000_000
    wait_until(lambda: reply_on(connect(cramped, upload))[0] == 401)


def test_stalled_uploads_take_bounded_memory(cramped, connect, wait_until):
    clients = [connect(cramped, POST + b"Content-Length: 300000\r\n\r\n" + b" " * 250_000) for _ in range(200)]

    wait_until(lambda: sum(not is_answered(client) for client in clients) * 250_000 <= 32 * MEGABYTE)

    assert reply_on(connect(cramped, PING))[0] == 200


def test_a_body_is_not_kept_after_its_reply(cramped, connect, wait_until):
    client = connect(cramped, POST + b"Content-Length: 5000000\r\n\r\n" + b" " * 5_000_000)

    assert reply_on(client)[0] == 401
    wait_until(lambda: not any(name.endswith("(deleted)") and size > MEGABYTE for name, size in open_files(cramped)))
    client.sendall(PING)
    assert reply_on(client)[0] == 200
