"""The `celery` command, as an operator runs it: with no DJANGO_SETTINGS_MODULE."""

import json
import os
import re
import signal
import sys
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import pytest
from celery import Celery

from tests.support.deployment import Deployment, new_deployment
from tests.support.ports import free_port
from tests.support.servers import RedisServer, children_of

pytestmark = pytest.mark.only_on("production")

CELERY = [Path(sys.executable).with_name("celery"), "--workdir", Path(__file__).parents[3], "-A", "notifykit"]
CHANNELS = ("email", "webhook", "sms", "push", "chat", "feed")
QUEUES = ", ".join([*(f"{name}.critical, {name}.normal, {name}.low" for name in CHANNELS), "platform"])
SECRET = "hunter2"


@pytest.fixture(scope="module")
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="module")
def site(request, tmp_path_factory, redis):
    """A web process and a tenant, but no worker."""
    site = new_deployment(request, tmp_path_factory.mktemp("celery"), REDIS_URL=redis.url())
    site.migrate()
    site.env |= {"NOTIFYKIT_DATA_DIR": site.data_dir, "NOTIFYKIT_ENV_FILE": os.devnull}
    site.client = site.create_tenant()
    site.add_web()
    return site


@pytest.fixture
def celery(site, tmp_path):
    """Runs `celery` with the site's settings."""
    celery = Deployment(tmp_path, **site.env)
    celery.program = CELERY
    yield celery
    celery.close()


def wait_for_readers(redis, wait_until, count=1):
    with redis.client() as client:
        wait_until(lambda: [reader["cmd"] for reader in client.client_list()].count("brpop") == count, timeout=60)


@contextmanager
def send_in_flight(api, receiver):
    """Hold one send open during the block, and check afterwards that it was made once."""
    receiver.hang()
    job_id = api.send_webhook(url=receiver.url)["jobId"]
    receiver.wait_for(1)
    yield
    assert api.job(job_id)["status"] == "completed"
    assert len(receiver.received) == 1


def test_a_worker_with_no_options_delivers_and_drains_on_sigterm(site, celery, receiver):
    worker = celery.add_worker()
    assert f"with 160 slots, for {QUEUES}" in worker.log
    assert children_of(worker.pid) == []

    with send_in_flight(site.client, receiver):
        worker.signal(signal.SIGTERM)
        worker.wait_for_log("Stopping")
        receiver.release()
        assert worker.wait() == 0
    assert not re.search("WARNING|ERROR|Traceback", worker.log)


def test_remote_control_reaches_both_kinds_of_worker(site, celery, redis, receiver, wait_until):
    workers = [celery.add_worker("--hostname", "plain@test"), site.add_worker()]
    wait_for_readers(redis, wait_until, 2)

    def both_answer():
        status = celery.run("status", "--timeout", 2).stdout  # It leaves out a worker that answers later.
        return "plain@test: OK" in status and f"notifykit-{workers[1].pid}@" in status

    wait_until(both_answer, timeout=60)
    assert "pong" in celery.run("inspect", "ping", "--destination", "plain@test", "--timeout", 30).stdout
    with redis.client() as client:
        assert [key for key in client.scan_iter() if not key.startswith(b"notifykit:")] == []

    with send_in_flight(site.client, receiver):
        celery.run("control", "shutdown")
        for worker in workers:
            worker.wait_for_log("Stopping")
        receiver.release()
        assert [worker.wait() for worker in workers] == [0, 0]


def test_a_worker_serves_only_its_queues_and_survives_stray_tickets(site, celery, redis, receiver, wait_until):
    api, log = site.client, celery.folder / "worker.log"
    other = api.send_webhook(url=receiver.url, priority="low")["jobId"]
    options = ["-Q", "email.critical,webhook.normal", "--concurrency", 7, "--logfile", log, "--loglevel", "debug"]
    worker = celery.add_worker(*options, NOTIFYKIT_LOG_FORMAT="json")
    assert "with 7 slots, for email.critical, webhook.normal\n" in worker.log

    strays = [[], [SECRET], [SECRET, "webhook", 5], [uuid4().hex, [], {}], [uuid4().hex, "fax", 5]]
    strays += [[uuid4().hex, "webhook", 5], [api.tenant["id"], "webhook", 10]]
    options = {"global_keyprefix": "notifykit:"}
    stranger = Celery(set_as_current=False, fixups=[], broker=redis.url(), broker_transport_options=options)
    with stranger, redis.client() as client:
        client.lpush("notifykit:webhook.normal", f"not even JSON {SECRET}")
        for ticket in strays:
            stranger.send_task("jobs.offer_lane", ticket, {"extra": 1}, queue="webhook.normal")
        wait_until(lambda: not client.exists("notifykit:webhook.normal"), timeout=30)
    api.wait_for(api.send_webhook(url=receiver.url)["jobId"])

    assert worker.stop() == 0
    assert api.job(other)["status"] == "pending"
    assert api.post(f"/notifications/jobs/{other}/cancel").status_code == 200  # Or a later worker would send it.
    assert [json.loads(line)["level"] for line in log.read_text().splitlines()] == ["WARNING"]
    assert SECRET not in log.read_text() + worker.log


def test_a_worker_takes_tickets_as_a_redis_user_who_may_not_use_channels(celery, redis, wait_until):
    with redis.client() as client:
        client.execute_command("ACL", "SETUSER", "ada", "on", ">secret", "~notifykit:*", "resetchannels", "+@all")
    worker = celery.add_worker(REDIS_URL=redis.url().replace("//", "//ada:secret@"))
    wait_for_readers(redis, wait_until)

    assert worker.stop() == 0
    assert "Redis is not answering" not in worker.log


@pytest.mark.parametrize("fault", ["unset", "down", "frozen at start", "frozen later"])
def test_a_worker_delivers_and_stops_without_redis(site, celery, receiver, fault, wait_until):
    with RedisServer() as redis:
        urls = {"unset": None, "down": f"redis://127.0.0.1:{free_port()}"}
        try:
            if fault == "frozen at start":
                redis.freeze()
            worker = celery.add_worker(REDIS_URL=urls.get(fault, redis.url()))
            if fault == "frozen later":
                wait_for_readers(redis, wait_until)
                redis.freeze()
            site.client.wait_for(site.client.send_webhook(url=receiver.url)["jobId"])
            assert worker.stop() == 0
        finally:
            redis.thaw()
    assert "Traceback" not in worker.log


@pytest.mark.parametrize(
    ("options", "env", "expected"),
    [
        (["-Q", "email.high"], {}, f"There is no queue called 'email.high'. The queues are {QUEUES}."),
        (["-Q", "platform", "-X", "platform"], {}, "leaves this worker no queue"),
        (["-c", "2001"], {}, "must be from 1 to 2000"),
        ([], {"NOTIFYKIT_LEASE_SECONDS": "soon"}, "NOTIFYKIT_LEASE_SECONDS must be a number"),
        ([], {"NOTIFYKIT_RESEND_URL": "nonsense"}, "NOTIFYKIT_RESEND_URL must be a URL"),
        ([], {"NOTIFYKIT_ENCRYPTION_KEYS": "A" * 43 + "="}, "encrypted with a key that this process does not have"),
    ],
)
def test_a_worker_that_cannot_start_says_why_in_one_line(celery, refusal, options, env, expected):
    assert expected in refusal(celery.run("worker", *options, **env))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--channels", "webhook", "--priorities", "critical"], "160 slots, for webhook.critical, platform\n"),
        (["--channels", "email", "--priorities", "low,5", "--slots", "7"], "7 slots, for email.normal, email.low\n"),
    ],
)
def test_the_worker_commands_options_choose_its_queues_and_slots(deployment, options, expected):
    deployment.migrate()

    assert expected in deployment.add_worker(*options).log
