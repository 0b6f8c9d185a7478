import os
import signal
import socket
import subprocess
import sys

import pytest

from tests.support.client import Api
from tests.support.deployment import Deployment
from tests.support.migrated import ROOT
from tests.support.ports import free_port
from tests.support.servers import children_of

# The `notifykit` command, starting its children as it does on macOS.
SPAWNING = f"""
import multiprocessing, sys
sys.path.insert(0, {str(ROOT)!r})
from notifykit.__main__ import main
from notifykit.core.server import supervisor
supervisor.CONTEXT = multiprocessing.get_context("spawn")
main()
"""


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def servers_of(web):
    """Returns its children, without the helper that Python's multiprocessing starts if it spawns them."""
    commands = {
        pid: subprocess.run(["ps", "-ww", "-o", "args=", "-p", str(pid)], capture_output=True, text=True).stdout
        for pid in children_of(web.pid)
    }
    return [pid for pid, command in commands.items() if "resource_tracker" not in command]


@pytest.mark.both_setups
def test_sigterm_lets_a_send_in_flight_finish_and_be_recorded(deployment, receiver, production):
    api = deployment.up().create_tenant()
    receiver.hang()
    job_id = api.send_webhook(url=receiver.url)["jobId"]
    receiver.wait_for(1)

    deployment.worker.signal(signal.SIGTERM)
    deployment.worker.wait_for_log("Stopping")
    receiver.release()

    assert deployment.worker.wait() == 0
    if not production:
        deployment.add_web()  # It only reads: nothing is left that could send the job again.
    assert api.job(job_id)["status"] == "completed"
    assert len(receiver.received) == 1


@pytest.mark.only_on("embedded")
def test_sigterm_lets_a_request_that_has_begun_finish(first_start, wait_until):
    port = free_port()
    web = first_start.add_web(port=port)
    with socket.create_connection(("127.0.0.1", port), timeout=20) as client, client.makefile("rb") as replies:
        client.sendall(b"GET /api/v1/ping HTTP/1.1\r\nHost: localhost\r\n")
        client.sendall(b"Content-Length: 2\r\nExpect: 100-continue\r\n\r\n")
        assert replies.readline() == b"HTTP/1.1 100 Continue\r\n"

        web.signal(signal.SIGTERM)
        wait_until(lambda: not is_listening(port))
        client.sendall(b"{}")

        assert b"pong" in replies.read()
    assert web.wait() == 0
    assert "ERROR" not in web.log


@pytest.mark.only_on("embedded")
def test_web_replaces_a_dead_child_and_its_children_do_not_outlive_it(first_start, wait_until):
    port = free_port()
    web = first_start.add_web("--workers", 2, port=port)
    wait_until(lambda: len(servers_of(web)) == 2)
    assert Api(None, url=f"http://127.0.0.1:{port}").get("/health/simple").status_code == 200

    victim = servers_of(web)[0]
    os.kill(victim, signal.SIGKILL)
    wait_until(lambda: len(set(servers_of(web)) - {victim}) == 2)
    assert is_listening(port)

    web.kill()
    wait_until(lambda: not is_listening(port))


@pytest.mark.only_on("embedded")
def test_web_replaces_a_frozen_child_and_no_other(first_start, wait_until):
    port = free_port()
    web = first_start.add_web("--workers", 2, port=port)
    wait_until(lambda: len(servers_of(web)) == 2)
    frozen, healthy = servers_of(web)

    os.kill(frozen, signal.SIGSTOP)

    web.wait_for_log("A web process ended with status -9")
    wait_until(lambda: len(servers_of(web)) == 2)
    assert {frozen, healthy} & set(servers_of(web)) == {healthy}
    os.kill(healthy, signal.SIGKILL)  # So that the answer comes from a child that started later.
    assert Api(None, url=f"http://127.0.0.1:{port}").get("/health").status_code == 200
    assert web.stop() == 0


@pytest.mark.only_on("embedded")
def test_a_child_that_is_spawned_serves_at_its_parents_address(first_start, tmp_path, request):
    spawning = Deployment(tmp_path, **first_start.env, NOTIFYKIT_DATA_DIR=first_start.data_dir)
    spawning.program = [sys.executable, "-c", SPAWNING]
    request.addfinalizer(spawning.close)

    web = spawning.add_web("--host", "127.0.0.2")

    api = Api(first_start.create_tenant().key, url=f"http://127.0.0.2:{spawning.port}")
    assert api.get("/notifications/jobs").status_code == 200
    assert len(children_of(web.pid)) == len(servers_of(web)) + 1
    assert web.stop() == 0
    assert "Traceback" not in web.log


@pytest.mark.only_on("embedded")
def test_a_child_of_web_knows_its_address_and_ends_when_the_terminal_closes(first_start, wait_until):
    port = free_port()
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under nohup it is ignored, which `web` would inherit.
    try:
        web = first_start.add_web("--host", "127.0.0.2", port=port)
    finally:
        signal.signal(signal.SIGHUP, before)
    api = Api(None, url=f"http://127.0.0.2:{port}")
    assert api.get("/ping").status_code == 200

    web.signal(signal.SIGHUP)

    assert web.wait() == -signal.SIGHUP
    wait_until(lambda: not is_listening(port, "127.0.0.2"))


@pytest.mark.only_on("production")
def test_web_stops_when_it_is_told_to_just_as_it_starts(deployment):
    deployment.migrate()

    assert deployment.add_web("--workers", 4).stop() == 0
