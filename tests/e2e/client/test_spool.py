import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import notifykit_client
from notifykit_client import Attachment, Email, NotifyKit, Spool, SpoolError
from tests.support.receiver import Reply

pytestmark = pytest.mark.only_on("embedded")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "spool.db"


@pytest.fixture
def email(campaign):
    return lambda subject, **fields: Email(
        **{"to": "ada@example.com", "subject": subject, "text": "Hello.", "campaign": campaign} | fields
    )


@pytest.fixture
def accepted(sandbox, campaign):
    """The subjects of this test's jobs, oldest first."""
    return lambda: [sandbox.jobs.get(job.id).payload["subject"] for job in sandbox.jobs.list(campaign=campaign)][::-1]


@pytest.fixture
def start_caller(request, account, path, campaign):
    def start_caller(url, count):
        command = [sys.executable, Path(__file__).with_name("caller.py"), url, account["testApiKey"], path, campaign]
        env = os.environ | {"PYTHONPATH": str(Path(notifykit_client.__file__).parents[1])}
        caller = subprocess.Popen([*command, str(count)], env=env)
        request.addfinalizer(caller.kill)
        return caller

    return start_caller


@pytest.fixture
def pending(sandbox, live, campaign):
    """A test key cannot read a completed job's payload, so these jobs are kept from completing."""
    pause = live.pauses.add(campaign=campaign)
    yield
    live.pauses.remove(pause.id)


@pytest.mark.usefixtures("pending")
class TestDelivery:
    def test_what_is_sent_while_the_server_is_dead_goes_out_in_order(self, server, sandbox, path, email, accepted):
        with Spool(sandbox, path) as spool:
            spool.send(email("0"))
            assert spool.flush()
            server.server.kill()
            try:
                for number in range(1, 4):
                    spool.send(email(str(number)))
                assert (spool.flush(0), spool.waiting()) == (False, 3)
            finally:
                server.start()
            assert spool.flush()
        assert accepted() == ["0", "1", "2", "3"]

    def test_a_caller_killed_before_the_reply_neither_blocks_nor_duplicates(
        self, proxy, sandbox, path, email, accepted, start_caller, wait_until
    ):
        spool = Spool(sandbox, path, background=False)
        spool.send(email("first"))
        spool.send(email("second"))
        proxy.hang()
        caller = start_caller(proxy.url, 0)
        assert proxy.forward(proxy.wait_for()[0]).status == 202
        caller.kill()
        caller.wait()
        assert spool.waiting() == 2

        with Spool(sandbox, path):
            wait_until(lambda: spool.waiting() == 0)
        assert accepted() == ["first", "second"]

    def test_forks_and_threads_share_a_file_and_each_keeps_its_order(self, server, accepted, start_caller):
        assert start_caller(server.url, 5).wait(90) == 0

        by_sender = {}
        for name, number in map(str.split, accepted()):
            by_sender.setdefault(name, []).append(number)
        assert list(by_sender.values()) == [list("01234")] * 6

    def test_refused_messages_are_reported_and_kept_aside(self, sandbox, path, email, accepted):
        reported = []
        spool = Spool(sandbox, path, background=False, on_refused=reported.append)
        spool.send(email("bad", to="nobody"))
        spool.send(email("huge", attachments=[Attachment("a.bin", bytes(16 * 2**20))]))
        spool.send(email("good", idempotency_key="spooled"))
        spool.send(email("changed", idempotency_key="spooled"))

        assert spool.flush(0)
        assert accepted() == ["good"]
        assert [entry.error.status for entry in reported] == [400, 413, 409]
        assert [entry.fields["subject"] for entry in spool.refused()] == ["bad", "huge", "changed"]
        spool.drop(reported[1].id)
        assert [entry.fields["subject"] for entry in spool.refused()] == ["bad", "changed"]

    def test_another_key_sends_nothing_until_it_adopts(self, server, sandbox, path, email, accepted):
        old = Spool(NotifyKit(server.url, "nh_test_" + "0" * 64), path, background=False)
        old.send(email("stranded"))
        assert (old.flush(0), old.last_error.status) == (False, 401)

        new = Spool(sandbox, path, background=False)
        assert (new.flush(0), accepted()) == (True, [])
        [fingerprint] = new.other_keys()
        assert (new.adopt(fingerprint), new.flush(0), accepted()) == (1, True, ["stranded"])


def refusal(status, code, **headers):
    return Reply(status, headers, json.dumps({"success": False, "code": code, "error": "No"}))


@pytest.mark.parametrize(
    "reply",
    [
        refusal(403, "quota_exceeded"),
        refusal(403, "tenant_suspended"),
        refusal(400, "wrong_address"),
        refusal(429, "rate_limited"),
        Reply(400, body="Plain HTTP was sent to an HTTPS port"),
        Reply(200, body="<h1>Maintenance</h1>"),
    ],
)
def test_an_error_that_is_not_about_the_message_keeps_the_queue_waiting(receiver, account, path, email, reply):
    receiver.reply_with(reply)
    spool = Spool(NotifyKit(receiver.url, account["testApiKey"]), path, background=False)
    spool.send(email("first"))
    spool.send(email("second"))

    assert (spool.flush(0), spool.waiting(), spool.refused(), len(receiver.received)) == (False, 2, [], 1)


def test_every_user_of_the_file_obeys_retry_after(receiver, account, path, email):
    receiver.reply_with(refusal(429, "rate_limited", **{"Retry-After": 60}))
    one, other = (Spool(NotifyKit(receiver.url, account["testApiKey"]), path, background=False) for _ in range(2))
    one.send(email("first"))

    assert (one.flush(0), other.flush(0), len(receiver.received)) == (False, False, 1)


def test_a_retried_message_joins_the_back_with_its_first_key(proxy, account, path, email):
    spool = Spool(NotifyKit(proxy.url, account["testApiKey"]), path, background=False)
    proxy.reply_with(refusal(403, "domain_unverified"))
    entry_id = spool.send(email("first"))
    assert spool.flush(0)
    spool.send(email("second"))
    proxy.respond = proxy.forward

    spool.retry(entry_id)

    assert (spool.flush(0), spool.refused()) == (True, [])
    assert [request.json()["subject"] for request in proxy.received] == ["first", "second", "first"]
    assert proxy.received[0].headers["Idempotency-Key"] == proxy.received[2].headers["Idempotency-Key"]


def test_the_file_is_private_and_holds_neither_the_key_nor_what_was_sent(sandbox, account, path, email):
    spool = Spool(sandbox, path, background=False)
    spool.send(email("reset-link"))
    assert b"reset-link" in path.read_bytes()
    assert account["testApiKey"][-64:].encode() not in path.read_bytes()
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert spool.flush()
    assert b"reset-link" not in path.read_bytes()


def test_another_programs_database_is_left_alone(sandbox, tmp_path):
    with closing(sqlite3.connect(tmp_path / "db.sqlite3")) as db:
        db.execute("CREATE TABLE orders (id)")
    with pytest.raises(SpoolError, match="another program's"):
        Spool(sandbox, tmp_path / "db.sqlite3")
